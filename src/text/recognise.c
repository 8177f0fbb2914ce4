/*
 * recognise.c
 *	  The spellings of text conditions.
 *
 * An extension's function is known by its name and by the extension that it belongs to, wherever
 * that is installed.  Nothing is cached: the name rules out other functions with one syscache
 * look-up, and a condition is recognised once for a plan, not for a row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/extension.h"
#include "text/text.h"

#define SIMILARITY "pg_trgm.similarity_threshold"
#define WORD_SIMILARITY "pg_trgm.word_similarity_threshold"
#define STRICT_WORD_SIMILARITY "pg_trgm.strict_word_similarity_threshold"

/* A call with two arguments, written as a function or as an operator. */
typedef struct BinaryCall
{
	Oid function;
	Oid collation;
	Expr *arguments[2];
} BinaryCall;

typedef struct Spelling
{
	const char *extension;
	const char *function;
	Oid result_type;
	TextTest test;
	int document; /* which argument that is */
	const char *setting;
} Spelling;

static const Spelling spellings[] = {
	{"tornado", "contains", BOOLOID, TEXT_CONTAINS, 0, NULL},
	{"tornado", "overlaps", BOOLOID, TEXT_OVERLAPS, 0, NULL},
	{"pg_trgm", "similarity_op", BOOLOID, TEXT_SIMILAR, 0, SIMILARITY},
	{"pg_trgm", "word_similarity_op", BOOLOID, TEXT_WORD_SIMILAR, 1, WORD_SIMILARITY},
	{"pg_trgm", "word_similarity_commutator_op", BOOLOID, TEXT_WORD_SIMILAR, 0, WORD_SIMILARITY},
	{"pg_trgm", "strict_word_similarity_op", BOOLOID, TEXT_WORD_SIMILAR, 1, STRICT_WORD_SIMILARITY},
	{"pg_trgm", "strict_word_similarity_commutator_op", BOOLOID, TEXT_WORD_SIMILAR, 0,
	 STRICT_WORD_SIMILARITY},
	{"pg_trgm", "similarity", FLOAT4OID, TEXT_SIMILAR, 0, NULL},
	{"pg_trgm", "word_similarity", FLOAT4OID, TEXT_WORD_SIMILAR, 1, NULL},
	{"pg_trgm", "strict_word_similarity", FLOAT4OID, TEXT_WORD_SIMILAR, 1, NULL},
};

static bool
as_binary_call(Expr *expression, BinaryCall *call)
{
	List *arguments = NIL;

	if (IsA(expression, OpExpr))
	{
		OpExpr *op = (OpExpr *) expression;

		call->function = OidIsValid(op->opfuncid) ? op->opfuncid : get_opcode(op->opno);
		call->collation = op->inputcollid;
		arguments = op->args;
	}
	else if (IsA(expression, FuncExpr))
	{
		FuncExpr *function = (FuncExpr *) expression;

		call->function = function->funcid;
		call->collation = function->inputcollid;
		arguments = function->args;
	}
	if (list_length(arguments) != 2)
		return false;
	call->arguments[0] = linitial(arguments);
	call->arguments[1] = lsecond(arguments);
	return true;
}

/* Fill in a call, with all that follows from its test. */
static bool
describe_call(TextCall *call, TextTest test, const BinaryCall *binary, int document)
{
	*call = (TextCall){.test = test,
					   .kind = TERMS_TRIGRAMS,
					   .document = binary->arguments[document],
					   .pattern = binary->arguments[1 - document]};
	if (test == TEXT_CONTAINS || test == TEXT_OVERLAPS)
		call->kind = TERMS_WORDS;
	else if (test == TEXT_SHARES_LEXEME || test == TEXT_TSQUERY)
		call->kind = TERMS_LEXEMES;
	call->symmetric = test == TEXT_SHARES_LEXEME || test == TEXT_SIMILAR;
	call->exact = call->kind == TERMS_WORDS || test == TEXT_SHARES_LEXEME;
	return true;
}

/* Recognise a call of one of the spellings with this type of result. */
static bool
recognise_spelling(const BinaryCall *binary, Oid result_type, TextCall *call)
{
	const char *name = get_func_name(binary->function);

	for (int i = 0; name != NULL && i < (int) lengthof(spellings); i++)
	{
		const Spelling *spelling = &spellings[i];
		TextTest test = spelling->test;

		if (spelling->result_type != result_type || strcmp(spelling->function, name) != 0 ||
			!extension_has_function(spelling->extension, binary->function))
			continue;
		if (test == TEXT_OVERLAPS &&
			getBaseType(exprType((Node *) binary->arguments[0])) == TSVECTOROID)
			test = TEXT_SHARES_LEXEME;
		describe_call(call, test, binary, spelling->document);
		call->setting = spelling->setting;
		return true;
	}
	return false;
}

static Expr *
as_float8(Expr *number)
{
	Oid type = exprType((Node *) number);

	if (getBaseType(type) == FLOAT4OID)
		return (Expr *) makeFuncExpr(F_FLOAT8_FLOAT4, FLOAT8OID, list_make1(number), InvalidOid,
									 InvalidOid, COERCE_IMPLICIT_CAST);
	if (type != FLOAT8OID)
		return (Expr *) makeRelabelType(number, FLOAT8OID, -1, InvalidOid, COERCE_IMPLICIT_CAST);
	return number;
}

/* Recognise relatedness(), given the threshold that it is compared with; or else related(). */
static bool
recognise_related(Expr *expression, Expr *threshold, TextCall *call)
{
	const FuncExpr *function = (FuncExpr *) expression;
	RowExpr *topic;

	if (!IsA(expression, FuncExpr) || list_length(function->args) != (threshold ? 3 : 4) ||
		strcmp(get_func_name(function->funcid), threshold ? "relatedness" : "related") != 0 ||
		!extension_has_function("tornado", function->funcid))
		return false;
	topic = makeNode(RowExpr);
	topic->args = list_make3(lsecond(function->args),
							 as_float8(threshold ? threshold : lthird(function->args)),
							 llast(function->args));
	topic->row_typeid = schema_type(get_func_namespace(function->funcid), "topic");
	topic->row_format = COERCE_EXPLICIT_CAST;
	topic->location = -1;
	*call = (TextCall){TEXT_RELATED, TERMS_WORDS, linitial(function->args), (Expr *) topic,
					   .exact = true};
	return true;
}

/* Recognise a comparison whose greater side, the argument given, is a similarity or relatedness. */
static bool
recognise_comparison(const BinaryCall *comparison, int greater, bool exclusive, TextCall *call)
{
	Expr *threshold = comparison->arguments[1 - greater];
	BinaryCall similarity;

	if (recognise_related(comparison->arguments[greater], threshold, call))
	{
		call->exact = !exclusive;
		return true;
	}
	if (!as_binary_call(comparison->arguments[greater], &similarity) ||
		!recognise_spelling(&similarity, FLOAT4OID, call))
		return false;
	call->threshold = as_float8(threshold);
	call->exclusive = exclusive;
	return true;
}

/* "text @@ tsquery" and "text @@ text" parse their texts in the default configuration. */
static bool
recognise_unparsed(BinaryCall *binary, TextCall *call)
{
	binary->arguments[0] =
		(Expr *) makeFuncExpr(F_TO_TSVECTOR_TEXT, TSVECTOROID, list_make1(binary->arguments[0]),
							  InvalidOid, binary->collation, COERCE_EXPLICIT_CALL);
	if (binary->function == F_TS_MATCH_TT)
		binary->arguments[1] = (Expr *) makeFuncExpr(F_PLAINTO_TSQUERY_TEXT, TSQUERYOID,
													 list_make1(binary->arguments[1]), InvalidOid,
													 binary->collation, COERCE_EXPLICIT_CALL);
	return describe_call(call, TEXT_TSQUERY, binary, 0);
}

bool
text_recognise(Expr *condition, TextCall *call)
{
	BinaryCall binary;

	if (!as_binary_call(condition, &binary))
		return recognise_related(condition, NULL, call);

	switch (binary.function)
	{
		case F_TS_MATCH_VQ:
			return describe_call(call, TEXT_TSQUERY, &binary, 0);
		case F_TS_MATCH_QV:
			return describe_call(call, TEXT_TSQUERY, &binary, 1);
		case F_TS_MATCH_TQ:
		case F_TS_MATCH_TT:
			return recognise_unparsed(&binary, call);
		case F_TEXTLIKE:
		case F_TEXTICLIKE:
		case F_BPCHARLIKE:
		case F_BPCHARICLIKE:
		case F_LIKE_TEXT_TEXT:
			/* A nondeterministic collation equates texts that share no trigram. */
			return OidIsValid(binary.collation) &&
				   get_collation_isdeterministic(binary.collation) &&
				   describe_call(call, TEXT_LIKE, &binary, 0);
		case F_FLOAT4GE:
		case F_FLOAT48GE:
			return recognise_comparison(&binary, 0, false, call);
		case F_FLOAT4GT:
		case F_FLOAT48GT:
			return recognise_comparison(&binary, 0, true, call);
		case F_FLOAT4LE:
		case F_FLOAT84LE:
			return recognise_comparison(&binary, 1, false, call);
		case F_FLOAT4LT:
		case F_FLOAT84LT:
			return recognise_comparison(&binary, 1, true, call);
		default:
			return recognise_spelling(&binary, BOOLOID, call);
	}
}
