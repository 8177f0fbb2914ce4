/*
 * dictionary.c
 *	  From a term's key to its postings.
 *
 * Keys are spread evenly, so their first bits choose a small bucket, and a look-up takes two reads
 * however many there are.  An entry is the key and the number of rows, as a varint; then a block of
 * these rows if they are few, or else the offset of their list.  Entries are in order of key.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "index/segment.h"

#define TERMS_PER_BUCKET 16

#define MAX_VARINT 5

/* Zeros after a bucket in memory, so that the fixed part of an entry needs no checks to be read. */
#define BUCKET_SLACK (sizeof(uint64) + MAX_VARINT + sizeof(uint32) + sizeof(uint64))

static inline uint32
bucket_of(const KdSegment *segment, uint64 key)
{
	return (uint32) (key >> 32 >> (32 - segment->bucket_bits));
}

static inline char *
write_varint(char *at, uint32 value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (char) (value | 0x80);
	*at++ = (char) value;
	return at;
}

static inline const char *
read_varint(const char *at, uint32 *value)
{
	*value = 0;
	for (int i = 0; i < MAX_VARINT; i++)
	{
		uint8 byte = *at++;

		*value |= (uint32) (byte & 0x7F) << (7 * i);
		if (byte < 0x80)
			break;
	}
	return at;
}

/* Replace what a buffer holds with a bucket; false if the reader is lost. */
static bool
read_bucket(KdView *view, uint32 number, StringInfo into)
{
	KdBucket bucket;

	resetStringInfo(into);
	if (!kd_file_read(&view->file, view->segment.directory + number * sizeof(KdBucket), &bucket,
					  sizeof(KdBucket)))
		return false;
	if (bucket.length > view->segment.file.length || bucket.length > MaxAllocSize / 2)
		kd_view_damaged(view, "dictionary");
	enlargeStringInfo(into, bucket.length + BUCKET_SLACK);
	if (!kd_file_read(&view->file, bucket.offset, into->data, bucket.length))
		return false;
	into->len = bucket.length;
	memset(into->data + into->len, 0, BUCKET_SLACK);
	return true;
}

/* Step over the entry at a bucket's cursor.  Returns what is left for decode_postings(). */
static inline const char *
next_entry(KdView *view, StringInfo bucket, KdEntry *entry)
{
	const char *at = bucket->data + bucket->cursor;

	memcpy(&entry->key, at, sizeof(uint64));
	at = read_varint(at + sizeof(uint64), &entry->count);
	bucket->cursor = at - bucket->data;
	bucket->cursor +=
		entry->count > KD_INLINE_POSTINGS ? sizeof(uint32) : kd_packed_size(*at, entry->count);
	if (unlikely(entry->count == 0 || entry->count > view->segment.rows ||
				 bucket->cursor > bucket->len))
		kd_view_damaged(view, "dictionary");
	return at;
}

static inline void
decode_postings(KdView *view, const char *at, KdEntry *entry)
{
	if (entry->count > KD_INLINE_POSTINGS)
		memcpy(&entry->offset, at, sizeof(uint32));
	else if (!kd_unpack_block(at, entry->count, 0, view->segment.rows, entry->rows))
		kd_view_damaged(view, "dictionary");
}

/* Look a key up; false if no row has it, or the reader is lost. */
bool
kd_dictionary_find(KdView *view, uint64 key, KdEntry *entry)
{
	StringInfoData bucket;
	bool found = false;

	if (view->segment.terms == 0)
		return false;
	initStringInfo(&bucket);
	read_bucket(view, bucket_of(&view->segment, key), &bucket);
	while (bucket.cursor < bucket.len)
	{
		const char *rest = next_entry(view, &bucket, entry);

		found = entry->key == key;
		if (found)
			decode_postings(view, rest, entry);
		if (entry->key >= key)
			break;
	}
	pfree(bucket.data);
	return found;
}

void
kd_terms_begin(KdTermScan *scan, KdView *view)
{
	scan->view = view;
	scan->next_bucket = 0;
	scan->entry.key = 0;
	initStringInfo(&scan->bucket);
}

/* Move to the entry with the next key; false at the end, or if the reader is lost. */
bool
kd_terms_next(KdTermScan *scan)
{
	KdView *view = scan->view;
	uint64 previous = scan->entry.key;

	while (scan->bucket.cursor >= scan->bucket.len)
	{
		if (view->segment.terms == 0 || scan->next_bucket >> view->segment.bucket_bits != 0 ||
			!read_bucket(view, scan->next_bucket++, &scan->bucket))
			return false;
	}
	decode_postings(view, next_entry(view, &scan->bucket, &scan->entry), &scan->entry);
	if (scan->entry.key <= previous ||
		bucket_of(&view->segment, scan->entry.key) != scan->next_bucket - 1)
		kd_view_damaged(view, "dictionary");
	return true;
}

void
kd_dictionary_begin(KdDictionaryWriter *writer, KdFileWriter *file, KdSegment *segment,
					uint64 most_terms)
{
	segment->bucket_bits = 0;
	while (most_terms >> segment->bucket_bits > TERMS_PER_BUCKET &&
		   segment->bucket_bits < KD_MAX_BUCKET_BITS)
		segment->bucket_bits++;

	writer->file = file;
	writer->segment = segment;
	writer->directory = palloc0(sizeof(KdBucket) << segment->bucket_bits);
	writer->current = 0;
	initStringInfo(&writer->bucket);
	initStringInfo(&writer->list);
}

static void
write_bucket(KdDictionaryWriter *writer)
{
	writer->directory[writer->current] = (KdBucket){writer->file->length, writer->bucket.len};
	kd_file_append(writer->file, writer->bucket.data, writer->bucket.len);
	resetStringInfo(&writer->bucket);
}

/* Add a term, whose key is greater than those before it, with at least one row. */
void
kd_dictionary_add(KdDictionaryWriter *writer, uint64 key, const uint32 *rows, uint32 count)
{
	StringInfo bucket = &writer->bucket;
	uint32 number = bucket_of(writer->segment, key);
	char *at;

	if (number != writer->current)
	{
		write_bucket(writer);
		writer->current = number;
	}
	writer->segment->terms++;

	if (bucket->maxlen - bucket->len <= (int) BUCKET_SLACK)
		enlargeStringInfo(bucket, BUCKET_SLACK);
	at = bucket->data + bucket->len;
	memcpy(at, &key, sizeof(key));
	bucket->len = write_varint(at + sizeof(key), count) - bucket->data;

	if (count <= KD_INLINE_POSTINGS)
		kd_pack_block(bucket, rows, count, 0);
	else
	{
		appendBinaryStringInfo(bucket, (char *) &writer->file->length, sizeof(uint32));
		kd_pack_list(&writer->list, rows, count);
		kd_file_append(writer->file, writer->list.data, writer->list.len);
	}
}

void
kd_dictionary_finish(KdDictionaryWriter *writer)
{
	if (writer->segment->terms == 0)
		return;
	write_bucket(writer);
	kd_file_pad(writer->file, TYPEALIGN(sizeof(KdBucket), writer->file->length));
	writer->segment->directory = writer->file->length;
	kd_file_append(writer->file, writer->directory,
				   sizeof(KdBucket) << writer->segment->bucket_bits);
}
