-- The index holds all of a fix, so that a track is read from neighbouring pages.
CREATE TABLE fixes (
    time timestamptz NOT NULL,
    lat float8 NOT NULL,
    lon float8 NOT NULL,
    speed float8,
    key text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    PRIMARY KEY (key, time, source) INCLUDE (lat, lon, speed)
) PARTITION BY RANGE (time);

CREATE TABLE events (
    time timestamptz NOT NULL,
    lat float8,
    lon float8,
    id text COLLATE "C" NOT NULL,
    stage text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    key text COLLATE "C",
    details jsonb NOT NULL,
    PRIMARY KEY (time, id)
) PARTITION BY RANGE (time);
CREATE INDEX ON events (substr(key, 1, 256), time);

CREATE TABLE results (LIKE events INCLUDING INDEXES) PARTITION BY RANGE (time);
CREATE INDEX ON results (stage, time);

-- For the days that have no partition of their own, which are those of wrong clocks.
CREATE TABLE fixes_other PARTITION OF fixes DEFAULT;
CREATE INDEX ON fixes_other (time);
CREATE TABLE events_other PARTITION OF events DEFAULT;
CREATE TABLE results_other PARTITION OF results DEFAULT;

CREATE TABLE vehicles (
    key text COLLATE "C" PRIMARY KEY,
    plate text,
    plate_from text,
    plate_letters text,
    time timestamptz,
    lat float8,
    lon float8,
    speed float8
) WITH (fillfactor = 70);

CREATE TABLE offsets (log text PRIMARY KEY, written bigint NOT NULL, settled bigint NOT NULL);

CREATE VIEW trips AS
SELECT id, stage, key, time - (details ->> 'duration')::float8 * interval '1 s' AS start_time, time AS end_time, lat, lon,
    (details ->> 'distance')::float8 AS distance, (details ->> 'duration')::float8 AS duration, (details ->> 'peak')::float8 AS peak
FROM events WHERE type = 'trip.end';

CREATE FUNCTION add_day(parent text, first timestamptz) RETURNS void LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
    part text := parent || to_char(first AT TIME ZONE 'UTC', '"_"YYYYMMDD');
    next timestamptz := first + interval '24 h';
BEGIN
    IF to_regclass(part) IS NOT NULL THEN RETURN; END IF;
    EXECUTE format('LOCK ONLY %I IN SHARE UPDATE EXCLUSIVE MODE; LOCK %I', parent, parent || '_other');
    IF EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = (current_schema, part)) THEN RETURN; END IF;
    -- A track is read from the index alone only as far as the table has been vacuumed.
    EXECUTE format('CREATE TABLE %I (LIKE %I) WITH (autovacuum_vacuum_insert_scale_factor = 0.05)', part, parent);
    EXECUTE format(
        'WITH moved AS (DELETE FROM %I WHERE time >= $1 AND time < $2 RETURNING *) INSERT INTO %I TABLE moved',
        parent || '_other', part
    ) USING first, next;
    EXECUTE format('ALTER TABLE %I ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)', parent, part, first, next);
EXCEPTION WHEN lock_not_available THEN
    -- A long query is in the way. The rows go to the default partition, and a later call moves them.
    RETURN;
END $$;

CREATE PROCEDURE expire(before timestamptz) LANGUAGE plpgsql AS $$
DECLARE
    parent text;
    part text;
BEGIN
    FOREACH parent IN ARRAY ARRAY['fixes', 'events', 'results'] LOOP
        FOR part IN
            SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid
            WHERE inhparent = parent::regclass AND relname ~ '_\d{8}$'
                AND right(relname, 8) < to_char(before AT TIME ZONE 'UTC', 'YYYYMMDD')
        LOOP
            -- While it waits for a user's long query, all others would wait for it.
            SET LOCAL lock_timeout = '2s';
            EXECUTE format('DROP TABLE IF EXISTS %I', part);
            COMMIT;
        END LOOP;
        EXECUTE format('DELETE FROM %I WHERE time < $1', parent || '_other') USING before;
        COMMIT;
    END LOOP;
END $$;
