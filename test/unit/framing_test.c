/*
 * framing_test.c
 *	  Cutting HTTP responses into messages.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "source/wrappers/framing.h"
#include "unit.h"

#define LIMIT 20
#define TRIALS 300

#define TEN "0123456789"
#define HUNDRED TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN
#define VAST HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED

#define MULTIPART "multipart/x-mixed-replace; boundary=frame"
#define JPEG "Content-Type: image/jpeg\r\n"

/*
 * What is expected has each message in brackets, after its event's name; "!" for one that is too
 * long, "#" for an id, "~" for a time to retry after, and "$" for a document that is too large.
 */
static const struct
{
	const char *name;
	Framing framing;
	const char *content_type;
	const char *body;
	const char *expected;
} cases[] = {
	{"lines", FRAMING_NDJSON, NULL, "a\nb\r\nc\rd", "[a][b][c][d]"},
	{"a byte-order mark and blank lines", FRAMING_NDJSON, NULL, "\xEF\xBB\xBF\r\n \t\n a \n\n",
	 "[a]"},
	{"a JSON text sequence", FRAMING_NDJSON, NULL, "\x1E{}\n\x1E{}\n", "[{}][{}]"},
	{"lines at the limit", FRAMING_NDJSON, NULL, TEN TEN "\r\n" TEN TEN "x\n", "[" TEN TEN "]!"},
	{"a line far beyond it", FRAMING_NDJSON, NULL, "a\n" VAST "\nb\n" VAST, "[a]![b]!"},

	{"events", FRAMING_SSE, NULL,
	 "\xEF\xBB\xBF"
	 "data: a\n\ndata:b\r\n\r\ndata: c\r\r",
	 "[a][b][c]"},
	{"an event of several lines", FRAMING_SSE, NULL, "data: a\r\ndata:  b\r\n\r\n", "[a\n b]"},
	{"comments and other fields", FRAMING_SSE, NULL,
	 ": hi\n\nDATA: x\ndatum: y\n data: z\ndata: a\n\ndata:\n\ndata\n\n", "[a]"},
	{"names", FRAMING_SSE, NULL, "event: e\nevent:f\ndata: a\n\ndata: b\n\nevent: g\n\ndata: c\n\n",
	 "f[a][b][c]"},
	{"times to retry after", FRAMING_SSE, NULL,
	 "retry: 15\nretry: 1s\nretry: -1\nretry\nretry: 99999999999\n", "~15~2147483647"},
	{"ids", FRAMING_SSE, NULL, "id: 1\ndata: a\n\ndata: b\n\nid:\n\nid: \xC3\xA9 \n\nid\n\n",
	 "[a]#1[b]##\xC3\xA9 #"},
	{"an event that is cut off", FRAMING_SSE, NULL, "data: a\n\nid: 2\ndata: b\n", "[a]"},
	{"events that are too long", FRAMING_SSE, NULL,
	 "data: " TEN "\ndata: " TEN "\n\ndata: a\ndata: " VAST "\ndata: a\n\ndata: b\n\n", "!![b]"},

	{"a document", FRAMING_JSON, NULL, "\xEF\xBB\xBF\n{\n\"a\": \"}\\\"\"\n}\n",
	 "[{\n\"a\": \"}\\\"\"\n}]"},
	{"an array", FRAMING_JSON, NULL, "[\n{\"a\":[1,2]},\n\"],\\\\\" , [3]\n]",
	 "[{\"a\":[1,2]}][\"],\\\\\"][[3]]"},
	{"an empty one", FRAMING_JSON, NULL, " [ ] ", ""},
	{"an element that is too long", FRAMING_JSON, NULL, "[1," TEN TEN "0,2]", "[1]![2]"},
	{"features", FRAMING_JSON, NULL,
	 "{\"features\": [{}, {\"a\":1}], \"type\": \"FeatureCollection\"}", "[{}][{\"a\":1}]"},
	{"their crs", FRAMING_JSON, NULL,
	 "{\"type\":\"FeatureCollection\",\"features\":[{\"a\":1}],\"crs\":7}",
	 "[{\"crs\":7,\"a\":1}]"},
	{"features of something else", FRAMING_JSON, NULL, "{\"features\":[1]}",
	 "[{\"features\":[1]}]"},
	{"a document that is cut off", FRAMING_JSON, NULL, "[\n{},\n{}\n", "[[\n{},\n{}]"},
	{"a page", FRAMING_JSON, NULL, "<p>\n{}\n</p>\n", "[<p>\n{}\n</p>]"},
	{"a document that is too large", FRAMING_JSON, NULL, "[" HUNDRED, "$"},

	{"values", FRAMING_JSON_VALUES, NULL, "{}{\n}\r\n[1,\n{}]\x1E{}", "[{}][{\n}][1][{}][{}]"},
	{"lines that are no JSON", FRAMING_JSON_VALUES, NULL, "no\n{}\n1\n {}", "[no][{}][1][{}]"},
	{"lines that are cut short", FRAMING_JSON_VALUES, NULL,
	 "{\"a\n{}\n{\"a\":1,\n{}\n{\"a\":[\n{}\n{}\n", "[{\"a][{}][{\"a\":1,][{}][{\"a\":[][{}][{}]"},
	{"a text of a sequence that is", FRAMING_JSON_VALUES, NULL, "\x1E{\"a\":[\x1E{\n }\n",
	 "[{\"a\":[][{\n }]"},
	{"nothing from within a broken value", FRAMING_JSON_VALUES, NULL,
	 "{\n \"a\n \"b\":\n  {}\n}\n{}", "[{\n \"a][{}]"},

	{"parts with lengths", FRAMING_MJPEG, MULTIPART,
	 "--frame\r\n" JPEG
	 "Content-Length: 12\r\n\r\na\r\n--frame\r\n\r\n--frame\r\ncontent-length:1\r\n\r\nb",
	 "[a\r\n--frame\r\n][b]"},
	{"parts without", FRAMING_MJPEG, MULTIPART,
	 "preamble\r\n\r\n--frame\r\n" JPEG "\r\na\r\n\r\nframed\n\r\n--frame\r\n\r\nb\r\n--frame--",
	 "[a\r\n\r\nframed\n][b]"},
	{"a part that is cut off", FRAMING_MJPEG, MULTIPART, "--frame\r\n\r\na\r\n--frame\r\n\r\nb",
	 "[a]"},
	{"bare line feeds", FRAMING_MJPEG, MULTIPART, "--frame\n" JPEG "\na\n--frame\n", "[a]"},
	{"dashes in the declared boundary", FRAMING_MJPEG, "multipart/mixed;a=b;Boundary=\"--x\"",
	 "--x\r\n\r\na\r\n--x\r\n", "[a]"},
	{"no dashes in the body", FRAMING_MJPEG, MULTIPART, "frame\r\n\r\naframe\r\n\r\nframe\r\n",
	 "[aframe\r\n]"},
	{"no declared boundary", FRAMING_MJPEG, NULL, "--x\r\n\r\na\r\n--y\r\n--x\r\n", "[a\r\n--y]"},
	{"no line break before a delimiter", FRAMING_MJPEG, MULTIPART, "--frame\r\n\r\na--frame\r\n",
	 "[a]"},
	{"no first delimiter", FRAMING_MJPEG, MULTIPART,
	 JPEG "Content-Length: 1\r\n\r\na\r\n--frame\r\n", "[a]"},
	{"lengths that make no sense", FRAMING_MJPEG, MULTIPART,
	 "--frame\r\nContent-Length: -1\r\n\r\na\r\n--frame\r\nContent-Length: " HUNDRED "\r\n\r\nb\r\n"
	 "--frame\r\nContent-Length: 4000000000\r\n\r\nc\r\n--frame\r\nContent-Length: 0\r\n\r\n\r\n--frame\r\n",
	 "[a][b][c]"},
	{"frames that are too long", FRAMING_MJPEG, MULTIPART,
	 "--frame\r\nContent-Length: 700\r\n\r\n" VAST "\r\n--frame\r\n\r\n" VAST
	 "\r\n--frame\r\n\r\na\r\n--frame\r\n",
	 "!![a]"},
};

static void
on_message(void *out, const char *data, size_t length, const char *event)
{
	appendStringInfoString(out, event);
	appendStringInfoChar(out, '[');
	appendBinaryStringInfo(out, data, (int) length);
	appendStringInfoChar(out, ']');
}

static void
on_too_long(void *out)
{
	appendStringInfoChar(out, '!');
}

static void
on_event_id(void *out, const char *id)
{
	appendStringInfo(out, "#%s", id);
}

static void
on_retry(void *out, int milliseconds)
{
	appendStringInfo(out, "~%d", milliseconds);
}

/* Does a body, in pieces of up to this size, give what is expected? */
static bool
gives(Framing framing, const char *type, size_t limit, const StringInfoData *body, int most,
	  const StringInfoData *expected)
{
	StringInfoData out;
	FrameSink sink = {on_message, on_too_long, on_event_id, on_retry, &out};
	Framer *framer = framer_create(framing, type, limit, &sink);
	FramerStatus status = FRAMER_OK;
	bool same;

	initStringInfo(&out);
	for (int at = 0, piece; at < body->len; at += piece)
	{
		piece = random_int(1, most);
		piece = Min(piece, body->len - at);
		status = framer_feed(framer, body->data + at, piece);
	}
	if (status == FRAMER_OK)
		framer_finish(framer);
	else
		appendStringInfoChar(&out, '$');
	framer_destroy(framer);
	same = out.len == expected->len && memcmp(out.data, expected->data, out.len) == 0;
	if (!same)
		diag("got %.200s", out.data);
	pfree(out.data);
	return same;
}

static StringInfoData
string_of(const char *text)
{
	return (StringInfoData){unconstify(char *, text), (int) strlen(text)};
}

/* Frames of any bytes, and mostly of those that mean something, must come out as they went in. */
static bool
frames_survive(void)
{
	StringInfoData body;
	StringInfoData expected;

	initStringInfo(&body);
	initStringInfo(&expected);
	for (int frames = random_int(1, 5); frames > 0; frames--)
	{
		char frame[1200];
		int length = random_int(1, sizeof(frame));

		for (int i = 0; i < length; i++)
			frame[i] = random_chance(0.5) ? "\r\n- "[random_int(0, 3)] : (char) random_bits();
		appendStringInfoString(&body, "--frame\r\n" JPEG);
		if (random_chance(0.5))
			appendStringInfo(&body, "Content-Length: %d\r\n", length);
		appendStringInfoString(&body, "\r\n");
		appendBinaryStringInfo(&body, frame, length);
		appendStringInfoString(&body, "\r\n");
		if (length > 800)
			on_too_long(&expected);
		else
			on_message(&expected, frame, length, "");
	}
	appendStringInfoString(&body, "--frame--\r\n");
	return gives(FRAMING_MJPEG, MULTIPART, 800, &body, random_int(1, 2000), &expected);
}

void
unit_main(void)
{
	bool survived = true;

	for (int i = 0; i < lengthof(cases); i++)
	{
		StringInfoData body = string_of(cases[i].body);
		StringInfoData expected = string_of(cases[i].expected);
		bool same = true;

		for (int most = 1; same && most < 100000; most *= 2)
			same = gives(cases[i].framing, cases[i].content_type, LIMIT, &body, most, &expected);
		ok(same, "%s", cases[i].name);
	}
	for (int i = 0; survived && i < TRIALS; i++)
		survived = frames_survive();
	ok(survived, "random frames in random pieces");
}
