-- Format 1 of the store. It must never change once it has been released.
--
-- An attempt, a job or an entry of the state is stored in the column "record". The other columns repeat the fields that
-- queries select by. Times are in microseconds since 1970.

CREATE TABLE tasks (
	id        bytea PRIMARY KEY,
	version   bigint NOT NULL,
	repo      bytea NOT NULL,
	commit_id bytea NOT NULL,
	name      bytea NOT NULL,
	created   bigint NOT NULL,
	status    bytea NOT NULL,
	reuse_key bytea NOT NULL,
	discarded boolean NOT NULL,
	record    bytea NOT NULL
);
CREATE INDEX tasks_by_time ON tasks (created, id);
CREATE INDEX tasks_by_commit ON tasks (commit_id);
CREATE INDEX tasks_by_name ON tasks (name, repo, created, id);
CREATE INDEX tasks_by_reuse_key ON tasks (reuse_key, created) WHERE reuse_key != '';
CREATE INDEX tasks_unfinished ON tasks (created) WHERE status IN ('PENDING', 'RUNNING');

CREATE TABLE jobs (
	id           bytea PRIMARY KEY,
	version      bigint NOT NULL,
	repo         bytea NOT NULL,
	commit_id    bytea NOT NULL,
	created      bigint NOT NULL,
	request      boolean NOT NULL,
	open_request boolean NOT NULL,
	record       bytea NOT NULL
);
CREATE INDEX jobs_by_time ON jobs (created, id);
CREATE INDEX jobs_requests ON jobs (created, id) WHERE request;
CREATE INDEX jobs_by_commit ON jobs (commit_id);
CREATE INDEX jobs_open_requests ON jobs (created) WHERE open_request;

-- A key can be longer than an entry of an index may be, so the row is found by the key's hash.
CREATE TABLE state (
	kind     bytea,
	key_hash bytea,
	key      bytea NOT NULL,
	record   bytea NOT NULL,
	PRIMARY KEY (kind, key_hash)
);

CREATE TABLE records (
	collection bytea,
	key        bytea,
	time       bigint,
	value      bytea NOT NULL,
	PRIMARY KEY (collection, key)
);
CREATE INDEX records_by_time ON records (time, collection, key) WHERE time IS NOT NULL;

-- These two tables have one row each. lease.go and fence.go explain them.
CREATE TABLE lease (single boolean PRIMARY KEY, holder_id text NOT NULL, holder bytea NOT NULL, renewed timestamptz NOT NULL);
INSERT INTO lease VALUES (true, '', '', now());
CREATE TABLE leader (single boolean PRIMARY KEY, id text NOT NULL, generation bigint NOT NULL);
INSERT INTO leader VALUES (true, '', 0);

-- Every write begins here. The lock on the leader's row puts all writes and takeovers in one order.
CREATE FUNCTION begin_write(known_format integer, writer text, writer_generation bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
	current leader;
BEGIN
	SELECT * INTO STRICT current FROM leader FOR UPDATE;
	IF (SELECT version FROM scheduler_format) > known_format THEN
		RAISE 'the format is newer' USING ERRCODE = 'SC001';
	ELSIF writer != '' AND writer != current.id THEN
		RAISE 'another instance leads' USING ERRCODE = 'SC002';
	ELSIF writer != '' AND writer_generation < current.generation THEN
		RAISE 'the write was given up' USING ERRCODE = 'SC003';
	END IF;
END $$;

-- Stores a batch. A row of tasks or jobs comes with the version that it replaces, which is 0 if it is new. A row of
-- state or records is deleted if it has no content.
--
-- The rows are written one by one, and "IS TRUE" hides the other conditions from the planner. So each statement uses the
-- primary key, whatever the statistics were when its plan was made.
CREATE FUNCTION write_batch(
	known_format integer, writer text, writer_generation bigint,
	new_tasks tasks[], new_jobs jobs[], deleted_tasks bytea[], deleted_jobs bytea[], new_state state[], new_records records[]
) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
	t tasks;
	j jobs;
	s state;
	r records;
BEGIN
	PERFORM begin_write(known_format, writer, writer_generation);
	FOREACH t IN ARRAY coalesce(new_tasks, '{}') LOOP
		IF t.version = 0 THEN
			INSERT INTO tasks VALUES (t.id, 1, t.repo, t.commit_id, t.name, t.created, t.status, t.reuse_key, t.discarded, t.record)
			ON CONFLICT DO NOTHING;
		ELSE
			UPDATE tasks SET version = version + 1, status = t.status, reuse_key = t.reuse_key, discarded = t.discarded, record = t.record
			WHERE id = t.id AND ((version, repo, commit_id, name, created) = (t.version, t.repo, t.commit_id, t.name, t.created)) IS TRUE;
		END IF;
		IF NOT FOUND THEN
			RAISE 'task %', encode(t.id, 'escape') USING ERRCODE = 'SC004';
		END IF;
	END LOOP;
	FOREACH j IN ARRAY coalesce(new_jobs, '{}') LOOP
		IF j.version = 0 THEN
			INSERT INTO jobs VALUES (j.id, 1, j.repo, j.commit_id, j.created, j.request, j.open_request, j.record)
			ON CONFLICT DO NOTHING;
		ELSE
			UPDATE jobs SET version = version + 1, request = j.request, open_request = j.open_request, record = j.record
			WHERE id = j.id AND ((version, repo, commit_id, created) = (j.version, j.repo, j.commit_id, j.created)) IS TRUE;
		END IF;
		IF NOT FOUND THEN
			RAISE 'job %', encode(j.id, 'escape') USING ERRCODE = 'SC004';
		END IF;
	END LOOP;
	IF cardinality(deleted_tasks) > 0 THEN
		DELETE FROM tasks WHERE id = ANY (deleted_tasks);
	END IF;
	IF cardinality(deleted_jobs) > 0 THEN
		DELETE FROM jobs WHERE id = ANY (deleted_jobs);
	END IF;
	FOREACH s IN ARRAY coalesce(new_state, '{}') LOOP
		IF s.record IS NULL THEN
			DELETE FROM state WHERE kind = s.kind AND key_hash = s.key_hash;
		ELSE
			INSERT INTO state VALUES (s.*) ON CONFLICT (kind, key_hash) DO UPDATE SET record = excluded.record;
		END IF;
	END LOOP;
	FOREACH r IN ARRAY coalesce(new_records, '{}') LOOP
		IF r.value IS NULL THEN
			DELETE FROM records WHERE collection = r.collection AND key = r.key;
		ELSE
			INSERT INTO records VALUES (r.*) ON CONFLICT (collection, key) DO UPDATE SET time = excluded.time, value = excluded.value;
		END IF;
	END LOOP;
END $$;

-- Deletes those of the given records that are still from before the cutoff, and counts them.
CREATE FUNCTION delete_old_records(
	known_format integer, writer text, writer_generation bigint, cutoff bigint, collections bytea[], keys bytea[]
) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
	deleted bigint := 0;
BEGIN
	PERFORM begin_write(known_format, writer, writer_generation);
	FOR i IN 1 .. cardinality(keys) LOOP
		DELETE FROM records WHERE collection = collections[i] AND key = keys[i] AND (time < cutoff) IS TRUE;
		deleted := deleted + FOUND::integer;
	END LOOP;
	RETURN deleted;
END $$;
