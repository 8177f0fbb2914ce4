-- An input is a file of word vectors, in which a backslash and three octal digits stand for any byte.
-- It is refused as malformed, or gives a model whose two ways of scoring agree.
CREATE TABLE seeds AS SELECT unnest(ARRAY[
    E'smog 1.0 0.0 0.0\nhaze 0.6 0.8 0.0\n霾 2.8 9.6 0.0\n', E'\\357\\273\\2772 2\r\nSmog\t1e300\t-6e-1 \r\n\r\nCAFÉ\t0\t1',
    E'new york 1.5 2\rsmog 0x1p-1074 1\rapollo 11 0.5 0\r</s> 0 0\rcaf\\303 1 1', E'3 9\nsmog 1 2 3 4 5 6 7 8 9\nfog 1 2'
]) AS seed;

CREATE FUNCTION target(input text) RETURNS void LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    file oid;
BEGIN
    BEGIN
        file = lo_from_bytea(0, input::bytea);
    EXCEPTION WHEN data_exception THEN
        RETURN;
    END;
    PERFORM lo_export(file, 'vectors.txt');
    PERFORM tornado.load_vectors('default', 'vectors.txt');
    ASSERT (SELECT bool_and(tornado.related(word, 'smog') = (word = ANY (tornado.related_words('smog'))))
            FROM unnest(tornado.words(input || ' smog')) word);
    ASSERT NOT EXISTS (SELECT FROM tornado.concepts(input) WHERE score NOT BETWEEN 0 AND 1);
EXCEPTION WHEN bad_copy_file_format THEN
    NULL;
END
$$;
