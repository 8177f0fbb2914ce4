-- An input is a text.  Its words are their own words, whatever stands around the text.
CREATE TABLE seeds AS SELECT unnest(ARRAY[
    'Hail, HAIL; hail-stones of 2.5 in_size', 'Maße ΟΔΟΣ İstanbul ǅ ﬁre x² Ⅻ ℃ ㍿ ﷺ', '京都へgo カメラ ｶﾞ 서울 𠮷野',
    U&'re\0301\0316sume\FE0F\0301 \26A0\FE0Fflood \1109\1165\11AF \0390 \03AA\0301 \0345 \034F', 'हिन्दी ٣٤ ไทย 🌧'
]) AS seed;

CREATE FUNCTION target(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    words text[] = tornado.words(input);
BEGIN
    ASSERT tornado.words(array_to_string(words, ' ')) = words, words;
    ASSERT tornado.words(repeat(' ', length(input) % 70) || input || ' — ' || input) = words, words;
    ASSERT tornado.contains(input, VARIADIC words);
    ASSERT tornado.overlaps(input, VARIADIC words) = (words <> '{}');
    ASSERT NOT tornado.overlaps(input, repeat('w', 20 * length(input) + 1));
END
$$;
