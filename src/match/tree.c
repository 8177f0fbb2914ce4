/*
 * tree.c
 *	  A bag of clauses, in an R-tree that is also a B-tree.
 *
 * Clauses are kept in a total order, so adding and removing follow one path however the boxes
 * overlap.  The order is Z-order on a box's centre, width and height, which keeps together boxes
 * that are near and of like size.  It is taken on the real numbers, so it has no unit or bounds.
 *
 * Recursion is as deep as a balanced tree is high, and needs no check of the stack.
 */
#include "postgres.h"

#include "base/large.h"
#include "match/tree.h"

#define MANTISSA_BITS 23
#define SIGN_BIT 0x80000000U

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Four numbers at a time, in whatever instructions the machine has for that. */
typedef float FloatLanes __attribute__((vector_size(16)));
typedef int32 IntLanes __attribute__((vector_size(16)));

/* A box as a point: the bits of its half width, half height and centre. */
typedef IntLanes Position;

/* A key that is being looked for. */
typedef struct Target
{
	Clause key;
	Position position;
} Target;

static inline Position
position_of(const MatchBox *box)
{
	float x = box->edge[0] / 2;
	float y = box->edge[1] / 2;
	float far_x = -box->edge[2] / 2;
	float far_y = -box->edge[3] / 2;

	return (Position) ((FloatLanes){far_x, far_y, far_x, far_y} + (FloatLanes){-x, -y, x, y});
}

static inline IntLanes
lanes_choose(IntLanes mask, IntLanes if_set, IntLanes otherwise)
{
	return (mask & if_set) | (~mask & otherwise);
}

/*
 * For each of the four, a number that rises with the place of the highest binary digit in which the
 * two floats differ; 0 if in none.  Converting bits to a float finds the highest of them.
 */
static inline IntLanes
difference_levels(Position a, Position b)
{
	const IntLanes one = {1, 1, 1, 1};
	IntLanes different = a ^ b;
	IntLanes a_size = a & PG_INT32_MAX;
	IntLanes b_size = b & PG_INT32_MAX;
	IntLanes exponent = lanes_choose(a_size > b_size, a_size, b_size) >> MANTISSA_BITS;
	IntLanes digits =
		lanes_choose(different >> MANTISSA_BITS == 0, different, one << MANTISSA_BITS);
	IntLanes highest = (IntLanes) __builtin_convertvector(digits, FloatLanes) >> MANTISSA_BITS;
	IntLanes level = lanes_choose(exponent == 0, one, exponent) + highest;

	return lanes_choose(different < 0, one << 16, level) & (different != 0);
}

/* Compare floats by their bits. */
static inline int
compare_bits(uint32 a, uint32 b)
{
	return (a | b) & SIGN_BIT ? COMPARE(b, a) : COMPARE(a, b);
}

/* Is the target before, equal to or after a key? */
static inline int
compare(const Target *target, const Clause *clause)
{
	const Clause *own = &target->key;
	Position position = position_of(&clause->box);

	/* Of equal levels the first decides. */
	IntLanes ranks = difference_levels(target->position, position) << 2 | (IntLanes){3, 2, 1, 0};
	int highest = Max(Max(ranks[0], ranks[1]), Max(ranks[2], ranks[3]));
	int deciding = 3 - (highest & 3);

	if (highest >> 2 > 0)
		return compare_bits(target->position[deciding], position[deciding]);

	for (int i = 0; i < 4; i++)
	{
		if (own->box.edge[i] != clause->box.edge[i])
			return COMPARE(own->box.edge[i], clause->box.edge[i]);
	}
	if (own->second != clause->second)
		return COMPARE(own->second, clause->second);
	if (own->third != clause->third)
		return COMPARE(own->third, clause->third);
	return COMPARE(own->entry, clause->entry);
}

/* The index of the first item that is after the target; in a branch, never the first. */
static int
upper_bound(const TreeNode *node, const Target *target)
{
	int low = node->height > 0;
	int high = node->count;

	for (Size at = 0; at < node->count * sizeof(Clause); at += CACHE_LINE)
		prefetch((const char *) node_clauses(node) + at);
	while (low < high)
	{
		int middle = (low + high) / 2;
		bool before = compare(target, &node_clauses(node)[middle]) < 0;

		high = before ? middle : high;
		low = before ? low : middle + 1;
	}
	return low;
}

/* Make a node a branch's child, with the box and the range of terms of all that is in it. */
static void
set_child(TreeNode *branch, int index, TreeNode *node)
{
	TreeChild child = {node, PG_UINT32_MAX, 0};
	MatchBox box = *node_box(node, 0);

	for (int i = 0; i < node->count; i++)
	{
		bool leaf = node->height == 0;
		TermId least = leaf ? node_clauses(node)[i].second : branch_children(node)[i].least_second;
		TermId greatest = leaf ? least : branch_children(node)[i].greatest_second;

		box = box_union(box, *node_box(node, i));
		child.least_second = Min(child.least_second, least);
		child.greatest_second = Max(child.greatest_second, greatest);
	}
	branch_boxes(branch)[index] = box;
	branch_children(branch)[index] = child;
}

/* Where to split a node, so that a point at random has the fewest items to look at. */
static int
choose_split(const TreeNode *node)
{
	int count = node->count;
	double cost[Max(MAX_LEAF, MAX_BRANCH)] = {0};
	MatchBox left = *node_box(node, 0);
	MatchBox right = *node_box(node, count - 1);
	int best = count / 2;

	for (int i = 1; i < count; i++)
	{
		cost[i] += i * box_covered_area(left);
		cost[count - i] += i * box_covered_area(right);
		left = box_union(left, *node_box(node, i));
		right = box_union(right, *node_box(node, count - 1 - i));
	}
	for (int i = count / 4; i <= count - count / 4; i++)
	{
		if (cost[i] < cost[best] * 0.99)
			best = i;
	}
	return best;
}

/* Split a branch's child in two.  The branch has room to grow, and may move. */
static TreeNode *
split_child(Pool *pool, TreeNode *branch, int index)
{
	TreeNode *node = branch_children(branch)[index].node;
	int at = choose_split(node);
	TreeNode *left = node_create(pool, node->height, at);
	TreeNode *right = node_create(pool, node->height, node->count - at);

	node_copy(left, 0, node, 0, left->count);
	node_copy(right, 0, node, at, right->count);
	node_sketch_all(left);
	node_sketch_all(right);
	node_free(pool, node);

	branch = node_open(pool, branch, index + 1, 1);
	set_child(branch, index, left);
	set_child(branch, index + 1, right);
	node_clauses(branch)[index + 1] = node_clauses(right)[0];
	node_sketch_all(branch);
	return branch;
}

/* Full nodes are split on the way down, so there is always room in the parent. */
void
tree_insert(Pool *pool, TreeNode **root, const Clause *key)
{
	Target target = {*key, position_of(&key->box)};
	TreeNode **link = root;
	int index = 0;

	if (*root != NULL && (*root)->count == node_limit(*root))
	{
		TreeNode *branch = node_create(pool, (*root)->height + 1, 1);

		set_child(branch, 0, *root);
		*root = branch;
	}
	while (*link != NULL && (*link)->height > 0)
	{
		TreeChild *child;

		index = upper_bound(*link, &target) - 1;
		child = &branch_children(*link)[index];
		if (child->node->count == node_limit(child->node))
		{
			*link = split_child(pool, *link, index);
			index += compare(&target, &node_clauses(*link)[index + 1]) >= 0;
			child = &branch_children(*link)[index];
		}
		*node_box(*link, index) = box_union(*node_box(*link, index), key->box);
		node_sketch(*link, index);
		child->least_second = Min(child->least_second, key->second);
		child->greatest_second = Max(child->greatest_second, key->second);
		link = &child->node;
	}

	index = *link == NULL ? 0 : upper_bound(*link, &target);
	*link = *link == NULL ? node_create(pool, 0, 1) : node_open(pool, *link, index, 1);
	leaf_clauses(*link)[index] = *key;
	leaf_tags(*link)[index] = term_tag(key->second);
	node_sketch(*link, index);
}

/* Join a branch's child with the next one.  The branch may move. */
static TreeNode *
join_children(Pool *pool, TreeNode *branch, int index)
{
	TreeNode *left = branch_children(branch)[index].node;
	TreeNode *right = branch_children(branch)[index + 1].node;
	int seam = left->count;

	left = node_open(pool, left, seam, right->count);
	node_copy(left, seam, right, 0, right->count);
	if (left->height > 0)
		node_clauses(left)[seam] = node_clauses(branch)[index + 1];
	node_sketch_all(left);
	node_free(pool, right);
	set_child(branch, index, left);
	node_sketch(branch, index);
	return node_close(pool, branch, index + 1);
}

/* Bring a branch up to date with a child that has lost a clause.  It may move, or become NULL. */
static TreeNode *
settle_child(Pool *pool, TreeNode *branch, int index)
{
	TreeChild *children = branch_children(branch);
	TreeNode *node = children[index].node;

	if (node == NULL)
		return node_close(pool, branch, index);
	if (node->count < node_limit(node) / 4)
	{
		int room = node_limit(node) * 3 / 4 - node->count;

		if (index > 0 && children[index - 1].node->count <= room)
			return join_children(pool, branch, index - 1);
		if (index + 1 < branch->count && children[index + 1].node->count <= room)
			return join_children(pool, branch, index);
	}
	set_child(branch, index, node);
	node_sketch(branch, index);
	return branch;
}

static bool
remove_below(Pool *pool, TreeNode **link, const Target *target)
{
	TreeNode *node = *link;
	int index = upper_bound(node, target) - 1;

	if (node->height == 0)
	{
		if (index < 0 || compare(target, &node_clauses(node)[index]) != 0)
			return false;
		*link = node_close(pool, node, index);
		return true;
	}

	/* Clauses that equal a child's key may also be in the child before. */
	while (!remove_below(pool, &branch_children(node)[index].node, target))
	{
		if (index == 0 || compare(target, &node_clauses(node)[index]) != 0)
			return false;
		index--;
	}
	*link = settle_child(pool, node, index);
	return true;
}

bool
tree_remove(Pool *pool, TreeNode **root, const Clause *key)
{
	Target target = {*key, position_of(&key->box)};

	if (*root == NULL || !remove_below(pool, root, &target))
		return false;
	while (*root != NULL && (*root)->height > 0 && (*root)->count == 1)
	{
		TreeNode *branch = *root;

		*root = branch_children(branch)[0].node;
		node_free(pool, branch);
	}
	return true;
}
