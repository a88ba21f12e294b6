CREATE TABLE state_shards (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    owner text NOT NULL,
    checkpoint bigint NOT NULL DEFAULT 0,
    header bytea
);

-- Keys are bytes, as text cannot hold a NUL. A long one is stored whole, and indexed by its start and its hash.
-- The free space lets an object be rewritten in its page, with no change to the index. Objects are compact already.
CREATE TABLE state_objects (
    shard int NOT NULL,
    slot bytea NOT NULL,
    long_key bytea,
    object bytea NOT NULL,
    PRIMARY KEY (shard, slot)
) WITH (fillfactor = 70, toast_tuple_target = 8160);

CREATE TABLE state_timers (
    shard int NOT NULL,
    deadline bigint NOT NULL,
    slot bytea NOT NULL,
    long_key bytea,
    PRIMARY KEY (shard, deadline, slot)
);
