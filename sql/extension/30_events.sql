-- Events: keys, dwell, cool-downs and steps of the clock.

CREATE FUNCTION tornado.events(name text, after bigint = 0, max_rows integer = NULL, wait interval = NULL)
    RETURNS TABLE (seq bigint, at timestamptz, op text, data jsonb, event_time timestamptz, since timestamptz,
                   cause text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_results';
COMMENT ON FUNCTION tornado.events IS 'reads the feed of a continuous query, with when and why each key came or went';

-- Results are sent for each change and each moment, never summed over a round.
ALTER TABLE tornado.shape_catalog ADD stepwise boolean NOT NULL DEFAULT false;

