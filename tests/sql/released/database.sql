SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';
CREATE TYPE public.procrastinate_job_event_type AS ENUM (
    'deferred',
    'started',
    'deferred_for_retry',
    'failed',
    'succeeded',
    'cancelled',
    'abort_requested',
    'aborted',
    'scheduled',
    'retried'
);
CREATE TYPE public.procrastinate_job_status AS ENUM (
    'todo',
    'doing',
    'succeeded',
    'failed',
    'cancelled',
    'aborting',
    'aborted'
);
CREATE TYPE public.procrastinate_job_to_defer_v1 AS (
	queue_name character varying,
	task_name character varying,
	priority integer,
	lock text,
	queueing_lock text,
	args jsonb,
	scheduled_at timestamp with time zone
);
CREATE FUNCTION public.procrastinate_cancel_job_v1(job_id bigint, abort boolean, delete_job boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status = 'todo'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        IF abort THEN
            UPDATE procrastinate_jobs
            SET abort_requested = true,
                status = CASE status
                    WHEN 'todo' THEN 'cancelled'::procrastinate_job_status ELSE status
                END
            WHERE id = job_id AND status IN ('todo', 'doing')
            RETURNING id INTO _job_id;
        ELSE
            UPDATE procrastinate_jobs
            SET status = 'cancelled'::procrastinate_job_status
            WHERE id = job_id AND status = 'todo'
            RETURNING id INTO _job_id;
        END IF;
    END IF;
    RETURN _job_id;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_jobs_v1(jobs public.procrastinate_job_to_defer_v1[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job_ids bigint[];
BEGIN
    WITH inserted_jobs AS (
        INSERT INTO procrastinate_jobs (queue_name, task_name, priority, lock, queueing_lock, args, scheduled_at)
        SELECT (job).queue_name,
               (job).task_name,
               (job).priority,
               (job).lock,
               (job).queueing_lock,
               (job).args,
               (job).scheduled_at
        FROM unnest(jobs) AS job
        RETURNING id
    )
    SELECT array_agg(id) FROM inserted_jobs INTO job_ids;
    RETURN job_ids;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_periodic_job_v2(_queue_name character varying, _lock character varying, _queueing_lock character varying, _task_name character varying, _priority integer, _periodic_id character varying, _defer_timestamp bigint, _args jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
	_job_id bigint;
	_defer_id bigint;
BEGIN
    INSERT
        INTO procrastinate_periodic_defers (task_name, periodic_id, defer_timestamp)
        VALUES (_task_name, _periodic_id, _defer_timestamp)
        ON CONFLICT DO NOTHING
        RETURNING id into _defer_id;
    IF _defer_id IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE procrastinate_periodic_defers
        SET job_id = (
            SELECT COALESCE((
                SELECT unnest(procrastinate_defer_jobs_v1(
                    ARRAY[
                        ROW(
                            _queue_name,
                            _task_name,
                            _priority,
                            _lock,
                            _queueing_lock,
                            _args,
                            NULL::timestamptz
                        )
                    ]::procrastinate_job_to_defer_v1[]
                ))
            ), NULL)
        )
        WHERE id = _defer_id
        RETURNING job_id INTO _job_id;
    DELETE
        FROM procrastinate_periodic_defers
        USING (
            SELECT id
            FROM procrastinate_periodic_defers
            WHERE procrastinate_periodic_defers.task_name = _task_name
            AND procrastinate_periodic_defers.periodic_id = _periodic_id
            AND procrastinate_periodic_defers.defer_timestamp < _defer_timestamp
            ORDER BY id
            FOR UPDATE
        ) to_delete
        WHERE procrastinate_periodic_defers.id = to_delete.id;
    RETURN _job_id;
END;
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.procrastinate_jobs (
    id bigint NOT NULL,
    queue_name character varying(128) NOT NULL,
    task_name character varying(128) NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    lock text,
    queueing_lock text,
    args jsonb DEFAULT '{}'::jsonb NOT NULL,
    status public.procrastinate_job_status DEFAULT 'todo'::public.procrastinate_job_status NOT NULL,
    scheduled_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    abort_requested boolean DEFAULT false NOT NULL,
    worker_id bigint,
    CONSTRAINT check_not_todo_abort_requested CHECK ((NOT ((status = 'todo'::public.procrastinate_job_status) AND (abort_requested = true))))
);
CREATE FUNCTION public.procrastinate_fetch_job_v2(target_queue_names character varying[], p_worker_id bigint) RETURNS public.procrastinate_jobs
    LANGUAGE plpgsql
    AS $$
DECLARE
	found_jobs procrastinate_jobs;
BEGIN
    WITH candidate AS (
        SELECT jobs.*
            FROM procrastinate_jobs AS jobs
            WHERE
                -- reject the job if its lock has earlier or higher priority jobs
                NOT EXISTS (
                    SELECT 1
                        FROM procrastinate_jobs AS other_jobs
                        WHERE
                            jobs.lock IS NOT NULL
                            AND other_jobs.lock = jobs.lock
                            AND (
                                -- job with same lock is already running
                                other_jobs.status = 'doing'
                                OR
                                -- job with same lock is waiting and has higher priority (or same priority but was queued first)
                                (
                                    other_jobs.status = 'todo'
                                    AND (
                                        other_jobs.priority > jobs.priority
                                        OR (
                                        other_jobs.priority = jobs.priority
                                        AND other_jobs.id < jobs.id
                                        )
                                    )
                                )
                            )
                )
                AND jobs.status = 'todo'
                AND (target_queue_names IS NULL OR jobs.queue_name = ANY( target_queue_names ))
                AND (jobs.scheduled_at IS NULL OR jobs.scheduled_at <= now())
            ORDER BY jobs.priority DESC, jobs.id ASC LIMIT 1
            FOR UPDATE OF jobs SKIP LOCKED
    )
    UPDATE procrastinate_jobs
        SET status = 'doing', worker_id = p_worker_id
        FROM candidate
        WHERE procrastinate_jobs.id = candidate.id
        RETURNING procrastinate_jobs.* INTO found_jobs;
 RETURN found_jobs;
END;
$$;
CREATE FUNCTION public.procrastinate_finish_job_v1(job_id bigint, end_status public.procrastinate_job_status, delete_job boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF end_status NOT IN ('succeeded', 'failed', 'aborted') THEN
        RAISE 'End status should be either "succeeded", "failed" or "aborted" (job id: %)', job_id;
    END IF;
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = end_status,
            abort_requested = false,
            attempts = CASE status
                WHEN 'doing' THEN attempts + 1 ELSE attempts
            END
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" or "todo" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_abort_job_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'abort_job_requested', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_job_inserted_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'job_inserted', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_prune_stalled_workers_v1(seconds_since_heartbeat double precision) RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    DELETE FROM procrastinate_workers
    WHERE last_heartbeat < NOW() - (seconds_since_heartbeat || 'SECOND')::INTERVAL
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_register_worker_v1() RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    INSERT INTO procrastinate_workers DEFAULT VALUES
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v1(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
BEGIN
    SELECT abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status = 'doing'
    FOR UPDATE
    INTO _abort_requested;
    IF _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v2(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
    _current_status procrastinate_job_status;
BEGIN
    SELECT status, abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status IN ('doing', 'failed')
    FOR UPDATE
    INTO _current_status, _abort_requested;
    IF _current_status = 'doing' AND _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status IN ('doing', 'failed')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or has an invalid status to retry (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'abort_requested'::procrastinate_job_event_type);
    RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type, at)
        VALUES (NEW.id, 'scheduled'::procrastinate_job_event_type, NEW.scheduled_at);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'deferred'::procrastinate_job_event_type);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_update_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH t AS (
        SELECT CASE
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND NEW.status = 'doing'::procrastinate_job_status
                THEN 'started'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'deferred_for_retry'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'failed'::procrastinate_job_status
                THEN 'failed'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'succeeded'::procrastinate_job_status
                THEN 'succeeded'::procrastinate_job_event_type
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND (
                    NEW.status = 'cancelled'::procrastinate_job_status
                    OR NEW.status = 'failed'::procrastinate_job_status
                    OR NEW.status = 'succeeded'::procrastinate_job_status
                )
                THEN 'cancelled'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'aborted'::procrastinate_job_status
                THEN 'aborted'::procrastinate_job_event_type
            WHEN OLD.status = 'failed'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'retried'::procrastinate_job_event_type
            ELSE NULL
        END as event_type
    )
    INSERT INTO procrastinate_events(job_id, type)
        SELECT NEW.id, t.event_type
        FROM t
        WHERE t.event_type IS NOT NULL;
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_unlink_periodic_defers_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_periodic_defers
    SET job_id = NULL
    WHERE job_id = OLD.id;
    RETURN OLD;
END;
$$;
CREATE FUNCTION public.procrastinate_unregister_worker_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM procrastinate_workers
    WHERE id = worker_id;
END;
$$;
CREATE FUNCTION public.procrastinate_update_heartbeat_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_workers
    SET last_heartbeat = NOW()
    WHERE id = worker_id;
END;
$$;
CREATE TABLE public.procrastinate_events (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    type public.procrastinate_job_event_type,
    at timestamp with time zone DEFAULT now()
);
CREATE SEQUENCE public.procrastinate_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_events_id_seq OWNED BY public.procrastinate_events.id;
CREATE SEQUENCE public.procrastinate_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_jobs_id_seq OWNED BY public.procrastinate_jobs.id;
CREATE TABLE public.procrastinate_periodic_defers (
    id bigint NOT NULL,
    task_name character varying(128) NOT NULL,
    defer_timestamp bigint,
    job_id bigint,
    periodic_id character varying(128) DEFAULT ''::character varying NOT NULL
);
CREATE SEQUENCE public.procrastinate_periodic_defers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_periodic_defers_id_seq OWNED BY public.procrastinate_periodic_defers.id;
CREATE TABLE public.procrastinate_workers (
    id bigint NOT NULL,
    last_heartbeat timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.procrastinate_workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.procrastinate_workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.redraft_assistants (
    assistant_id text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.redraft_crons (
    cron_id text NOT NULL,
    thread_id text COLLATE pg_catalog."C",
    assistant_id text NOT NULL,
    next_at bigint,
    body text NOT NULL
);
CREATE TABLE public.redraft_deliveries (
    delivery_id text NOT NULL,
    endpoint text NOT NULL,
    body text NOT NULL,
    tries integer NOT NULL,
    due bigint NOT NULL
);
CREATE TABLE public.redraft_dismissed (
    thread_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.redraft_events (
    run_id text NOT NULL,
    attempt integer NOT NULL,
    last bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.redraft_log (
    seq bigint NOT NULL,
    kind smallint NOT NULL,
    thread_id text NOT NULL COLLATE pg_catalog."C",
    ns text NOT NULL COLLATE pg_catalog."C",
    checkpoint_id text NOT NULL COLLATE pg_catalog."C",
    body bytea NOT NULL
);
CREATE TABLE public.redraft_log_format (
    version integer NOT NULL
);
ALTER TABLE public.redraft_log ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.redraft_log_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.redraft_owners (
    owner bigint NOT NULL,
    lease interval NOT NULL,
    renewed_at timestamp with time zone NOT NULL,
    server timestamp with time zone NOT NULL,
    issued bigint NOT NULL,
    held bigint[] NOT NULL,
    locked boolean NOT NULL
);
CREATE TABLE public.redraft_runs (
    seq bigint NOT NULL,
    run_id text NOT NULL,
    thread_id text NOT NULL COLLATE pg_catalog."C",
    assistant_id text NOT NULL,
    graph_id text NOT NULL,
    status text NOT NULL,
    strategy text NOT NULL,
    metadata text NOT NULL,
    request text NOT NULL,
    caller text NOT NULL,
    not_before bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    attempt integer NOT NULL,
    crashes integer NOT NULL,
    cancel text,
    progress text NOT NULL,
    outcome text NOT NULL
);
CREATE SEQUENCE public.redraft_runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.redraft_runs_seq_seq OWNED BY public.redraft_runs.seq;
CREATE TABLE public.redraft_served_threads (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    graph_id text,
    metadata text NOT NULL,
    settings text NOT NULL,
    temporary integer NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL
);
CREATE TABLE public.redraft_server_format (
    version integer NOT NULL
);
CREATE TABLE public.redraft_store (
    namespace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    lifetime bigint,
    expires_at bigint,
    value bytea NOT NULL
);
CREATE TABLE public.redraft_store_format (
    version integer NOT NULL
);
CREATE TABLE public.redraft_store_vectors (
    namespace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    part integer NOT NULL,
    embedding real[] NOT NULL
);
CREATE TABLE public.redraft_threads (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    status text NOT NULL,
    updated_at bigint NOT NULL,
    summary bytea NOT NULL,
    owner bigint,
    ticket bigint,
    commits bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.redraft_tokens (
    name text NOT NULL,
    digest text NOT NULL,
    roles text NOT NULL,
    created_at bigint NOT NULL
);
ALTER TABLE ONLY public.procrastinate_events ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_events_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_jobs ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_jobs_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_periodic_defers ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_periodic_defers_id_seq'::regclass);
ALTER TABLE ONLY public.redraft_runs ALTER COLUMN seq SET DEFAULT nextval('public.redraft_runs_seq_seq'::regclass);
INSERT INTO public.procrastinate_events VALUES (5, 3, 'deferred', '2026-12-29 23:49:56.467306+00');
INSERT INTO public.procrastinate_events VALUES (6, 3, 'started', '2026-12-29 23:49:56.474196+00');
INSERT INTO public.procrastinate_events VALUES (7, 4, 'deferred', '2026-12-29 23:49:56.505224+00');
INSERT INTO public.procrastinate_jobs VALUES (3, 'redraft', 'redraft.attend', 0, 'redraft:queued', NULL, '{"due": 0, "thread_id": "queued"}', 'doing', NULL, 0, false, 1);
INSERT INTO public.procrastinate_jobs VALUES (4, 'redraft', 'redraft.attend', 0, 'redraft:queued', NULL, '{"due": 0, "thread_id": "queued"}', 'todo', NULL, 0, false, NULL);
INSERT INTO public.procrastinate_workers OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-29 23:49:56.439088+00');
INSERT INTO public.redraft_assistants VALUES ('adad3c60-64c3-55d5-81d1-ebf5ed576f4c', '{"assistant_id":"adad3c60-64c3-55d5-81d1-ebf5ed576f4c","graph_id":"asking","name":"asking","description":null,"config":{},"context":{},"metadata":{"created_by":"system"},"version":1,"created_at":"2026-12-29T23:49:56.172765+00:00","updated_at":"2026-12-29T23:49:56.172765+00:00"}');
INSERT INTO public.redraft_assistants VALUES ('7a6c705b-f1f3-5976-b60e-6d15f605af72', '{"assistant_id":"7a6c705b-f1f3-5976-b60e-6d15f605af72","graph_id":"calling","name":"calling","description":null,"config":{},"context":{},"metadata":{"created_by":"system"},"version":1,"created_at":"2026-12-29T23:49:56.174503+00:00","updated_at":"2026-12-29T23:49:56.174503+00:00"}');
INSERT INTO public.redraft_assistants VALUES ('b2a903c2-fcbd-4ccb-a626-ed6c25a85c86', '{"assistant_id":"b2a903c2-fcbd-4ccb-a626-ed6c25a85c86","graph_id":"calling","name":"Frugal","description":null,"config":{"configurable":{"model":"tiny"}},"context":{},"metadata":{},"version":1,"created_at":"2026-12-29T23:49:56.265568+00:00","updated_at":"2026-12-29T23:49:56.265568+00:00"}');
INSERT INTO public.redraft_crons VALUES ('8476d095-0a82-4517-9f05-3d0ad0b9eb28', 'scheduled', '7a6c705b-f1f3-5976-b60e-6d15f605af72', 1798588200000000, '{"cron_id":"8476d095-0a82-4517-9f05-3d0ad0b9eb28","thread_id":"scheduled","assistant_id":"7a6c705b-f1f3-5976-b60e-6d15f605af72","schedule":"* * * * *","timezone":null,"end_time":null,"enabled":true,"on_run_completed":null,"metadata":{},"payload":{"assistant_id":"calling","input":{"topic":"news"}},"caller":{"name":"local","roles":["admin"],"user":null},"next_at":1798588200000000,"created_at":1798588196518868,"updated_at":1798588196518872}');
INSERT INTO public.redraft_events VALUES ('92874d3f-70c2-4d8e-9fea-0e561b99e74c', 1, 3, '2026-12-29 23:49:56.389873+00', '\x939301a86d65746164617461c4527b2272756e5f6964223a2239323837346433662d373063322d346438652d396665612d306535363162393965373463222c227468726561645f6964223a22736572766564222c22617474656d7074223a317d9302a676616c756573c4197b22746f706963223a224f776c73222c226c6f67223a5b5d7d9303a676616c756573c4197b22746f706963223a226f776c73222c226c6f67223a5b5d7d');
INSERT INTO public.redraft_events VALUES ('92874d3f-70c2-4d8e-9fea-0e561b99e74c', 1, 5, '2026-12-29 23:49:56.393013+00', '\x929304a676616c756573c42e7b22746f706963223a226f776c73222c226472616674223a2241626f7574206f776c73222c226c6f67223a5b5d7d9305a676616c756573c47a7b22746f706963223a226f776c73222c226472616674223a2241626f7574206f776c73222c226c6f67223a5b5d2c225f5f696e746572727570745f5f223a5b7b2276616c7565223a2253656e643f222c226964223a226133373430636635306163333039303966643931643861383437616537393539227d5d7d');
INSERT INTO public.redraft_events VALUES ('31d318db-25ed-40e8-8631-4b4a236d3900', 1, 4, '2026-12-29 23:49:56.451341+00', '\x949301a86d65746164617461c4517b2272756e5f6964223a2233316433313864622d323565642d343065382d383633312d346234613233366433393030222c227468726561645f6964223a22656e646564222c22617474656d7074223a317d9302a676616c756573c41a7b22746f706963223a226669727374222c226c6f67223a5b5d7d9303a676616c756573c4307b22746f706963223a226669727374222c226472616674223a2241626f7574206669727374222c226c6f67223a5b5d7d9304a676616c756573c4447b22746f706963223a226669727374222c226472616674223a2241626f7574206669727374222c226c6f67223a5b226669727374207769746820746865206b6579225d7d');
INSERT INTO public.redraft_events VALUES ('f131b24e-6780-47ae-97ec-49467d6fa05d', 1, 3, '2026-12-29 23:49:56.50901+00', '\x939301a86d65746164617461c4527b2272756e5f6964223a2266313331623234652d363738302d343761652d393765632d343934363764366661303564222c227468726561645f6964223a22717565756564222c22617474656d7074223a317d9302a676616c756573c4197b22746f706963223a22736c6f77222c226c6f67223a5b5d7d9303a676616c756573c42e7b22746f706963223a22736c6f77222c226472616674223a2241626f757420736c6f77222c226c6f67223a5b5d7d');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (1, 0, 'question', '', '1f203e28-b932-6294-8c33-61801a3f2400', '\x009cc0ffa5696e707574cf000663ce7268304281a36c6f67910081a95f5f73746172745f5f019090008081a5746f706963c405a443617473c4003182a352');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (2, 2, 'question', '', '1f203e28-b932-6294-8c33-61801a3f2401', '\x009cd92431663230336532382d623933322d363239342d386333332d36313830316133663234303000a46c6f6f70cf000663ce7268315381a5746f706963c405a44361747381a663686f6f73650191a95f5f73746172745f5f9199a95f5f73746172745f5f019192a5746f706963c405a443617473c4000090a090c4000080c0c0f3675ac6');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (3, 2, 'question', '', '1f203e28-b975-6094-8c33-61801a3f2400', '\x009cd92431663230336532382d623933322d363239342d386333332d36313830316133663234303101a46c6f6f70cf000663ce72689b4281a5746f706963c405a46361747381a577726974650191a663686f6f73659199a663686f6f7365019192a5746f706963c405a463617473c408cfbd79193ec3172f2990a090c4000080c0c001f30c31');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (4, 2, 'question', '', '1f203e28-b975-6094-8c33-61801a3f2401', '\x009cd92431663230336532382d623937352d363039342d386333332d36313830316133663234303002a46c6f6f70cf000663ce7268a05481a56472616674c40baa41626f7574206361747381a361736b0191a577726974659199a57772697465019192a56472616674c40baa41626f75742063617473c4082e0d05a401ab91101a90a090c4000080c0c05eb1d7e0');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (5, 3, 'question', '', '1f203e28-b975-6094-8c33-61801a3f2401', '\x0099a361736b0390c4080546daeaeb328916ccbb90a090c43d81aa696e7465727275707473c72e4091c72a5193a553656e643fd9203630643832646430386632306533386333383133333337303732366530666362c0148211af');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (6, 2, 'question', '', '1f203e28-b975-6094-8c33-61801a3f2402', '\x009cd92431663230336532382d623937352d363039342d386333332d36313830316133663234303103a6757064617465cf000663ce7268aeef81a56472616674c407a642657474657281a361736b0191a57772697465900181a6616e63686f72d92431663230336532382d623937352d363039342d386333332d363138303161336632343031c0c046ddd0a0');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (7, 3, 'question', '', '1f203e28-b975-6094-8c33-61801a3f2402', '\x0099a361736b0390c4080546daeaeb328916ccbb90a090c43d81aa696e7465727275707473c72e4091c72a5193a553656e643fd9203630643832646430386632306533386333383133333337303732366530666362c039f45372');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (8, 6, 'question', ':audit', '1f203e28-b975-6094-8c33-61801a3f2403', '\x0099a465646974a3616e6ea9546f6f2073686f7274d92431663230336532382d623937352d363039342d386333332d363138303161336632343032a081a5647261667492c40baa41626f75742063617473c407a6426574746572c438929082a462617365d92431663230336532382d623937352d363039342d386333332d363138303161336632343031a866696e697368656490c0cf000663ce7268af4fcd3d9645');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (9, 0, 'breakpoint', '', '1f203e28-b975-6094-8c33-61801a3f2404', '\x009cc0ffa5696e707574cf000663ce7268b6e381a36c6f67910081a95f5f73746172745f5f019090008081a5746f706963c405a443617473c4002287959d');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (10, 2, 'breakpoint', '', '1f203e28-b975-6094-8c33-61801a3f2405', '\x009cd92431663230336532382d623937352d363039342d386333332d36313830316133663234303400a46c6f6f70cf000663ce7268b76381a5746f706963c405a44361747381a577726974650191a95f5f73746172745f5f9199a95f5f73746172745f5f019192a5746f706963c405a443617473c4000090a090c4000080c0c057403849');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (11, 2, 'breakpoint', '', '1f203e28-b975-6094-8c33-61801a3f2406', '\x009cd92431663230336532382d623937352d363039342d386333332d36313830316133663234303501a46c6f6f70cf000663ce7268b9c581a56472616674c40baa41626f7574204361747381a473656e640191a577726974659199a57772697465019192a56472616674c40baa41626f75742043617473c4082e0d05a401ab91102890a090c4000080c0c036b6d351');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (12, 0, 'subgraph', '', '1f203e28-b975-6094-8c33-61801a3f2407', '\x009cc0ffa5696e707574cf000663ce7268becd81a36c6f67910081a95f5f73746172745f5f019090008081a5746f706963c405a443617473c400a99ee6d0');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (13, 2, 'subgraph', '', '1f203e28-b975-6094-8c33-61801a3f2408', '\x009cd92431663230336532382d623937352d363039342d386333332d36313830316133663234303700a46c6f6f70cf000663ce7268bf1981a5746f706963c405a44361747381a577726974650191a95f5f73746172745f5f9199a95f5f73746172745f5f019192a5746f706963c405a443617473c4000090a090c4000080c0c01e768dcf');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (14, 2, 'subgraph', '', '1f203e28-b975-6094-8c33-61801a3f2409', '\x009cd92431663230336532382d623937352d363039342d386333332d36313830316133663234303801a46c6f6f70cf000663ce7268c18881a56472616674c40baa41626f7574204361747381a5696e6e65720191a577726974659199a57772697465019192a56472616674c40baa41626f75742043617473c4082e0d05a401ab91100b90a090c4000080c0c084652fd2');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (15, 0, 'subgraph', 'inner:88cb133f-8f66-9c51-b357-ab5820af486f', '1f203e28-b98e-69fe-8c33-61801a3f2400', '\x009cc0ffa5696e707574cf000663ce7268c43381a36c6f67910081a95f5f73746172745f5f019090008083a5746f706963c405a443617473a56472616674c40baa41626f75742043617473a36c6f679100c43181a7706172656e747381a0d92431663230336532382d623937352d363039342d386333332d36313830316133663234303964f65e9a');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (16, 2, 'subgraph', 'inner:88cb133f-8f66-9c51-b357-ab5820af486f', '1f203e28-b98e-69fe-8c33-61801a3f2401', '\x009cd92431663230336532382d623938652d363966652d386333332d36313830316133663234303000a46c6f6f70cf000663ce7268c4f083a5746f706963c405a443617473a56472616674c40baa41626f75742043617473a36c6f67910081a663686f6f73650191a95f5f73746172745f5f9199a95f5f73746172745f5f019392a5746f706963c405a44361747392a56472616674c40baa41626f7574204361747392a36c6f679100c4000090a090c4000080c0c08cd06ab4');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (17, 2, 'subgraph', 'inner:88cb133f-8f66-9c51-b357-ab5820af486f', '1f203e28-b98e-69fe-8c33-61801a3f2402', '\x009cd92431663230336532382d623938652d363966652d386333332d36313830316133663234303101a46c6f6f70cf000663ce7268c81f81a5746f706963c405a46361747381a672656e616d650191a663686f6f73659199a663686f6f7365019192a5746f706963c405a463617473c408cfbd79193ec3172f0b90a090c4000080c0c0411d2385');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (18, 3, 'subgraph', 'inner:88cb133f-8f66-9c51-b357-ab5820af486f', '1f203e28-b98e-69fe-8c33-61801a3f2402', '\x0099a672656e616d650390c408ec8d7e0639978cf15e90a090c43d81aa696e7465727275707473c72e4091c72a5193a54e616d653fd9203066393638346163303130666339333266353737313864633561653866306265c0c5bc43dd');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (19, 3, 'subgraph', '', '1f203e28-b975-6094-8c33-61801a3f2409', '\x0099a5696e6e65720390c404c5b3e505cd076090a090c47382a86368696c6472656e91d92a696e6e65723a38386362313333662d386636362d396335312d623335372d616235383230616634383666aa696e7465727275707473c72e4091c72a5193a54e616d653fd9203066393638346163303130666339333266353737313864633561653866306265c0822505c2');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (20, 0, 'sends', '', '1f203e28-b98e-69fe-8c33-61801a3f2403', '\x009cc0ffa5696e707574cf000663ce7268d04d81a36c6f67910081a95f5f73746172745f5f019090008080c400909aa1dd');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (21, 2, 'sends', '', '1f203e28-b98e-69fe-8c33-61801a3f2404', '\x009cd92431663230336532382d623938652d363966652d386333332d36313830316133663234303300a46c6f6f70cf000663ce7268d1a681ae5f5f70726567656c5f7461736b7392009200038091a95f5f73746172745f5f9199a95f5f73746172745f5f019192ae5f5f70726567656c5f7461736b739400c42fc72c4892b2726564726166742e74797065733a53656e6483a36172670aa46e6f6465a3706179a774696d656f7574c0c42fc72c4892b2726564726166742e74797065733a53656e6483a36172673ca46e6f6465a3706179a774696d656f7574c0c42fc72c4892b2726564726166742e74797065733a53656e6483a36172675aa46e6f6465a3706179a774696d656f7574c0c4000093c0c0c0a090c4000080c0c0e0a0d602');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (22, 3, 'sends', '', '1f203e28-b98e-69fe-8c33-61801a3f2404', '\x0099a23a30019192a36c6f679200c408a770616964203130c4089bb17781860b68781690a370617990c4006ae14403');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (23, 3, 'sends', '', '1f203e28-b98e-69fe-8c33-61801a3f2404', '\x0099a23a310390c4089bb17781860b6878cca590a370617990c43f81aa696e7465727275707473c7304091c72c5193a75061792036303fd9206336633030636366353766376563393832663636666261343737353861633033c0942b3bfe');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (24, 3, 'sends', '', '1f203e28-b98e-69fe-8c33-61801a3f2404', '\x0099a23a320390c4089bb17781860b68782790a370617990c43f81aa696e7465727275707473c7304091c72c5193a75061792039303fd9203962636233346664323561386638326636643165633235656532636338383930c0dfcf4b39');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (25, 0, 'correction', '', '1f203e28-b98e-69fe-8c33-61801a3f2405', '\x009cc0ffa5696e707574cf000663ce7268dbbd81a36c6f67910081a95f5f73746172745f5f019090008081a5746f706963c405a443617473c40067e90faf');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (26, 2, 'correction', '', '1f203e28-b98e-69fe-8c33-61801a3f2406', '\x009cd92431663230336532382d623938652d363966652d386333332d36313830316133663234303500a46c6f6f70cf000663ce7268dbfd81a5746f706963c405a44361747381a663686f6f73650191a95f5f73746172745f5f9199a95f5f73746172745f5f019192a5746f706963c405a443617473c4000090a090c4000080c0c0351a3cb9');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (27, 2, 'correction', '', '1f203e28-b98e-69fe-8c33-61801a3f2407', '\x009cd92431663230336532382d623938652d363966652d386333332d36313830316133663234303601a46c6f6f70cf000663ce7268ddd981a5746f706963c405a46361747381a577726974650191a663686f6f73659199a663686f6f7365019192a5746f706963c405a463617473c408cfbd79193ec3172f0990a090c4000080c0c04fd2b89a');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (28, 2, 'correction', '', '1f203e28-b98e-69fe-8c33-61801a3f2408', '\x009cd92431663230336532382d623938652d363966652d386333332d36313830316133663234303702a46c6f6f70cf000663ce7268df6281a56472616674c40baa41626f7574206361747381a361736b0191a577726974659199a57772697465019192a56472616674c40baa41626f75742063617473c4082e0d05a401ab91100890a090c4000080c0c0ab12820b');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (29, 3, 'correction', '', '1f203e28-b98e-69fe-8c33-61801a3f2408', '\x0099a361736b0390c4080546daeaeb3289164890a090c43d81aa696e7465727275707473c72e4091c72a5193a553656e643fd9206364666364663766616233626135353964323932383666636662623762613934c02f3fb548');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (30, 0, 'correction', '', '1f203e28-b9ab-650e-8c33-61801a3f2402', '\x009cd92431663230336532382d623938652d363966652d386333332d36313830316133663234303601a4666f726bcf000663ce7268f2cc82a36c6f679100a5746f706963c405a44361747381a663686f6f73650191a95f5f73746172745f5f900080c0c501b982a4676170739192d92431663230336532382d623938652d363966652d386333332d363138303161336632343036d92431663230336532382d623961622d363530652d386333332d363138303161336632343031a6726563616c6c85a66c61796572739194d92431663230336532382d623938652d363966652d386333332d363138303161336632343038d92431663230336532382d623938652d363966652d386333332d363138303161336632343036c090a5666978657381d92466613538356534662d366263372d666461642d363066662d62306336393738363265656684a676616c75657381a5746f706963a4646f6773a4676f746fc0aa636865636b706f696e74d92431663230336532382d623938652d363966652d386333332d363138303161336632343036a661726f756e6490a473746570d92466613538356534662d366263372d666461642d363066662d623063363937383632656566a66265666f726581a0d92431663230336532382d623938652d363966652d386333332d363138303161336632343036a573696e6365d92431663230336532382d623961622d363530652d386333332d3631383031613366323430304b62ffba');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (31, 3, 'correction', '', '1f203e28-b9ab-650e-8c33-61801a3f2402', '\x0099a663686f6f7365029192a5746f706963c405a4646f6773c408cfbd79193ec3172f0990a090c45583a66f726967696ea9636f72726563746564a87265706c6163656481a5746f70696391a463617473a6736f75726365d92466613538356534662d366263372d666461642d363066662d623063363937383632656566e86433bf');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (32, 6, 'correction', ':audit', '1f203e28-b9ab-650e-8c33-61801a3f2403', '\x0099aa636f7272656374696f6ea3626f62c0d92431663230336532382d623961622d363530652d386333332d363138303161336632343032a081a5746f70696392c405a463617473c405a4646f6773c434929082a473746570d92466613538356534662d366263372d666461642d363066662d623063363937383632656566a4676f746fc0c0cf000663ce7268f2ff3f21b228');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (33, 0, 'served', '', '1f203e28-cebc-68da-8e56-ab9cc304db00', '\x009cc0ffa5696e707574cf000663ce728aa74981a36c6f67910081a95f5f73746172745f5f019090008081a5746f706963c405a44f776c73c47b81a86d6574616461746183a672756e5f6964d92439323837346433662d373063322d346438652d396665612d306535363162393965373463ac617373697374616e745f6964d92461646164336336302d363463332d353564352d383164312d656266356564353736663463a867726170685f6964a661736b696e67ca0fd1da');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (34, 2, 'served', '', '1f203e28-cebc-68da-8e56-ab9cc304db01', '\x009cd92431663230336532382d636562632d363864612d386535362d61623963633330346462303000a46c6f6f70cf000663ce728aa81581a5746f706963c405a44f776c7381a663686f6f73650191a95f5f73746172745f5f9199a95f5f73746172745f5f019192a5746f706963c405a44f776c73c4000090a090c4000080c0c0896dcd24');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (35, 2, 'served', '', '1f203e28-ced9-67aa-8e56-ab9cc304db00', '\x009cd92431663230336532382d636562632d363864612d386535362d61623963633330346462303101a46c6f6f70cf000663ce728ad59181a5746f706963c405a46f776c7381a577726974650191a663686f6f73659199a663686f6f7365019192a5746f706963c405a46f776c73c408cfbd79193ec3172fccd990a090c4000080c0c0f64dde01');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (36, 2, 'served', '', '1f203e28-ced9-67aa-8e56-ab9cc304db01', '\x009cd92431663230336532382d636564392d363761612d386535362d61623963633330346462303002a46c6f6f70cf000663ce728add1a81a56472616674c40baa41626f7574206f776c7381a361736b0191a577726974659199a57772697465019192a56472616674c40baa41626f7574206f776c73c4082e0d05a401ab9110ccc590a090c4000080c0c033c5c47f');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (37, 3, 'served', '', '1f203e28-ced9-67aa-8e56-ab9cc304db01', '\x0099a361736b0390c4080546daeaeb328916cd019390a090c43d81aa696e7465727275707473c72e4091c72a5193a553656e643fd9206133373430636635306163333039303966643931643861383437616537393539c0bfefd7b4');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (38, 0, 'ended', '', '1f203e28-cf7f-62ea-8e56-ab9cc304db00', '\x009cc0ffa5696e707574cf000663ce728bdeb181a36c6f67910081a95f5f73746172745f5f019090008081a5746f706963c406a56669727374c4a981a86d6574616461746185ae6f70656e61695f6170695f6b6579b1736b2d6e6f742d612d7265616c2d6b6579a56d6f64656ca5736d616c6ca672756e5f6964d92433316433313864622d323565642d343065382d383633312d346234613233366433393030ac617373697374616e745f6964d92437613663373035622d663166332d353937362d623630652d366431356636303561663732a867726170685f6964a763616c6c696e67dc601d95');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (39, 2, 'ended', '', '1f203e28-cf7f-62ea-8e56-ab9cc304db01', '\x009cd92431663230336532382d636637662d363265612d386535362d61623963633330346462303000a46c6f6f70cf000663ce728bdfe881a5746f706963c406a5666972737481a577726974650191a95f5f73746172745f5f9199a95f5f73746172745f5f019192a5746f706963c406a56669727374c4041b1efeb60090a090c4000080c0c0ad193a92');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (40, 2, 'ended', '', '1f203e28-cf7f-62ea-8e56-ab9cc304db02', '\x009cd92431663230336532382d636637662d363265612d386535362d61623963633330346462303101a46c6f6f70cf000663ce728be5b081a56472616674c40cab41626f757420666972737481a463616c6c0191a577726974659199a57772697465019192a56472616674c40cab41626f7574206669727374c40c2e0d05a401ab91101b1efeb6cc9790a090c4000080c0c090881fb7');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (41, 2, 'ended', '', '1f203e28-cf7f-62ea-8e56-ab9cc304db03', '\x009cd92431663230336532382d636637662d363265612d386535362d61623963633330346462303202a46c6f6f70cf000663ce728bebbd81a36c6f6792009200018091a463616c6c9199a463616c6c019192a36c6f679200c413b26669727374207769746820746865206b6579c40c1561862c338f230e1b1efeb6cce590a090c4000080c0c070aa5011');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (42, 0, 'queued', '', '1f203e28-cfe9-6f50-8e56-ab9cc304db00', '\x009cc0ffa5696e707574cf000663ce728c898881a36c6f67910081a95f5f73746172745f5f019090008081a5746f706963c405a4736c6f77c47c81a86d6574616461746183a672756e5f6964d92466313331623234652d363738302d343761652d393765632d343934363764366661303564ac617373697374616e745f6964d92437613663373035622d663166332d353937362d623630652d366431356636303561663732a867726170685f6964a763616c6c696e6742da195e');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (43, 2, 'queued', '', '1f203e28-cfe9-6f50-8e56-ab9cc304db01', '\x009cd92431663230336532382d636665392d366635302d386535362d61623963633330346462303000a46c6f6f70cf000663ce728c8a4b81a5746f706963c405a4736c6f7781a577726974650191a95f5f73746172745f5f9199a95f5f73746172745f5f019192a5746f706963c405a4736c6f77c4000090a090c4000080c0c0a456418b');
INSERT INTO public.redraft_log OVERRIDING SYSTEM VALUE VALUES (44, 2, 'queued', '', '1f203e28-cfe9-6f50-8e56-ab9cc304db02', '\x009cd92431663230336532382d636665392d366635302d386535362d61623963633330346462303101a46c6f6f70cf000663ce728c8f4481a56472616674c40baa41626f757420736c6f7781a463616c6c0191a577726974659199a57772697465019192a56472616674c40baa41626f757420736c6f77c4082e0d05a401ab91107590a090c4000080c0c0757fa0a1');
INSERT INTO public.redraft_log_format VALUES (1);
INSERT INTO public.redraft_owners VALUES (2062167894356751853, '00:00:01', '2026-12-29 23:49:56.374648+00', '2026-12-29 23:49:53.818433+00', 1, '{1}', true);
INSERT INTO public.redraft_runs VALUES (1, '92874d3f-70c2-4d8e-9fea-0e561b99e74c', 'served', 'adad3c60-64c3-55d5-81d1-ebf5ed576f4c', 'asking', 'success', 'enqueue', '{}', '{"input":{"topic":"Owls"},"command":null,"config":{"configurable":{}},"context":null,"checkpoint":{},"expect":null,"reason":null,"stream_mode":["values"],"subgraphs":false,"durability":null,"temporary":false,"addressed":false,"interrupt_before":null,"interrupt_after":null,"webhooks":{}}', '{"name":"local","roles":["admin"],"user":null}', 0, 1798588196296295, 1798588196397477, 1, 0, NULL, '{"head":null,"stamp":null,"at":1798588196352966,"fence":null}', '{"last_event":[1,5],"checkpoint_id":"1f203e28-ced9-67aa-8e56-ab9cc304db01"}');
INSERT INTO public.redraft_runs VALUES (2, '31d318db-25ed-40e8-8631-4b4a236d3900', 'ended', '7a6c705b-f1f3-5976-b60e-6d15f605af72', 'calling', 'success', 'enqueue', '{}', '{"input":{"topic":"first"},"command":null,"config":{"configurable":{"openai_api_key":"sk-not-a-real-key","model":"small"}},"context":null,"checkpoint":{},"expect":null,"reason":null,"stream_mode":["values"],"subgraphs":false,"durability":null,"temporary":false,"addressed":false,"interrupt_before":null,"interrupt_after":null,"webhooks":{}}', '{"name":"local","roles":["admin"],"user":null}', 0, 1798588196415129, 1798588196455890, 1, 0, NULL, '{"head":null,"stamp":null,"at":1798588196439908,"fence":null}', '{"last_event":[1,4],"checkpoint_id":"1f203e28-cf7f-62ea-8e56-ab9cc304db03"}');
INSERT INTO public.redraft_runs VALUES (3, 'f131b24e-6780-47ae-97ec-49467d6fa05d', 'queued', '7a6c705b-f1f3-5976-b60e-6d15f605af72', 'calling', 'running', 'enqueue', '{}', '{"input":{"topic":"slow"},"command":null,"config":{"configurable":{}},"context":null,"checkpoint":{},"expect":null,"reason":null,"stream_mode":["values"],"subgraphs":false,"durability":null,"temporary":false,"addressed":false,"interrupt_before":null,"interrupt_after":null,"webhooks":{}}', '{"name":"local","roles":["admin"],"user":null}', 0, 1798588196467146, 1798588196487694, 1, 0, NULL, '{"head":null,"stamp":null,"at":1798588196485564,"fence":null}', '{}');
INSERT INTO public.redraft_runs VALUES (4, '96d30d68-a35b-4001-baf6-57072cf71e30', 'queued', '7a6c705b-f1f3-5976-b60e-6d15f605af72', 'calling', 'pending', 'enqueue', '{}', '{"input":{"topic":"next"},"command":null,"config":{"configurable":{"openai_api_key":"sk-not-a-real-key","model":"small"}},"context":null,"checkpoint":{},"expect":null,"reason":null,"stream_mode":["values"],"subgraphs":false,"durability":null,"temporary":false,"addressed":false,"interrupt_before":null,"interrupt_after":null,"webhooks":{}}', '{"name":"local","roles":["admin"],"user":null}', 0, 1798588196504962, 1798588196504963, 0, 0, NULL, '{}', '{}');
INSERT INTO public.redraft_served_threads VALUES ('question', NULL, '{}', '{}', 0, 1798588194140051, 1798588194140051);
INSERT INTO public.redraft_served_threads VALUES ('breakpoint', NULL, '{}', '{}', 0, 1798588194142736, 1798588194142736);
INSERT INTO public.redraft_served_threads VALUES ('subgraph', NULL, '{}', '{}', 0, 1798588194147035, 1798588194147035);
INSERT INTO public.redraft_served_threads VALUES ('sends', NULL, '{}', '{}', 0, 1798588194150192, 1798588194150192);
INSERT INTO public.redraft_served_threads VALUES ('correction', NULL, '{}', '{}', 0, 1798588194157364, 1798588194157364);
INSERT INTO public.redraft_served_threads VALUES ('scheduled', NULL, '{"team":"blue"}', '{}', 0, 1798588196288353, 1798588196288354);
INSERT INTO public.redraft_served_threads VALUES ('served', 'asking', '{"team":"blue","graph_id":"asking","assistant_id":"adad3c60-64c3-55d5-81d1-ebf5ed576f4c"}', '{"assistant_id":"adad3c60-64c3-55d5-81d1-ebf5ed576f4c","config":{"configurable":{}},"context":null,"interrupt_before":null,"interrupt_after":null}', 0, 1798588196270156, 1798588196298506);
INSERT INTO public.redraft_served_threads VALUES ('ended', 'calling', '{"team":"blue","graph_id":"calling","assistant_id":"7a6c705b-f1f3-5976-b60e-6d15f605af72"}', '{"assistant_id":"7a6c705b-f1f3-5976-b60e-6d15f605af72","config":{"configurable":{"openai_api_key":"sk-not-a-real-key","model":"small"}},"context":null,"interrupt_before":null,"interrupt_after":null}', 0, 1798588196278015, 1798588196417809);
INSERT INTO public.redraft_served_threads VALUES ('queued', 'calling', '{"team":"blue","graph_id":"calling","assistant_id":"7a6c705b-f1f3-5976-b60e-6d15f605af72"}', '{"assistant_id":"7a6c705b-f1f3-5976-b60e-6d15f605af72","config":{"configurable":{}},"context":null,"interrupt_before":null,"interrupt_after":null}', 0, 1798588196283440, 1798588196469250);
INSERT INTO public.redraft_server_format VALUES (1);
INSERT INTO public.redraft_store VALUES ('users/ann/', 'morning', 1798588194197834, 1798588194197834, NULL, NULL, '\xd7748f9382a56472696e6ba6636f66666565a463757073c70340920102');
INSERT INTO public.redraft_store VALUES ('users/ann/', 'evening', 1798588194200959, 1798588194200959, NULL, NULL, '\x9148456881a56472696e6ba3746561');
INSERT INTO public.redraft_store_format VALUES (1);
INSERT INTO public.redraft_store_vectors VALUES ('users/ann/', 'morning', 0, '{0,1}');
INSERT INTO public.redraft_store_vectors VALUES ('users/ann/', 'evening', 0, '{1,1}');
INSERT INTO public.redraft_threads VALUES ('question', 892930258040061239, 'interrupted', 1798588194140051, '\x009491a361736bc42e91c72a5193a553656e643fd9203630643832646430386632306533386333383133333337303732366530666362c0d92431663230336532382d623937352d363039342d386333332d36313830316133663234303282a092d92431663230336532382d623937352d363039342d386333332d36313830316133663234303202a63a617564697492d92431663230336532382d623937352d363039342d386333332d36313830316133663234303301ab7f76d6', NULL, NULL, 0);
INSERT INTO public.redraft_threads VALUES ('breakpoint', 2668258652043994825, 'interrupted', 1798588194142736, '\x009491a473656e64c0d92431663230336532382d623937352d363039342d386333332d36313830316133663234303681a092d92431663230336532382d623937352d363039342d386333332d36313830316133663234303601c54db434', NULL, NULL, 0);
INSERT INTO public.redraft_threads VALUES ('subgraph', 1267009000667878130, 'interrupted', 1798588194147035, '\x009491a5696e6e6572c42e91c72a5193a54e616d653fd9203066393638346163303130666339333266353737313864633561653866306265c0d92431663230336532382d623937352d363039342d386333332d36313830316133663234303982a092d92431663230336532382d623937352d363039342d386333332d36313830316133663234303902d92a696e6e65723a38386362313333662d386636362d396335312d623335372d61623538323061663438366692d92431663230336532382d623938652d363966652d386333332d363138303161336632343032025d3b5756', NULL, NULL, 0);
INSERT INTO public.redraft_threads VALUES ('sends', 1954503740946258200, 'interrupted', 1798588194150192, '\x009492a3706179a3706179c45f92c72c5193a75061792036303fd9206336633030636366353766376563393832663636666261343737353861633033c0c72c5193a75061792039303fd9203962636233346664323561386638326636643165633235656532636338383930c0d92431663230336532382d623938652d363966652d386333332d36313830316133663234303481a092d92431663230336532382d623938652d363966652d386333332d36313830316133663234303404ce2ebd0d', NULL, NULL, 0);
INSERT INTO public.redraft_threads VALUES ('correction', 314170921585796252, 'interrupted', 1798588194157364, '\x009491a663686f6f7365c0d92431663230336532382d623961622d363530652d386333332d36313830316133663234303282a092d92431663230336532382d623961622d363530652d386333332d36313830316133663234303202a63a617564697492d92431663230336532382d623961622d363530652d386333332d3631383031613366323430330107d1c400', NULL, NULL, 0);
INSERT INTO public.redraft_threads VALUES ('served', 3618336159246075055, 'interrupted', 1798588196384327, '\x009491a361736bc42e91c72a5193a553656e643fd9206133373430636635306163333039303966643931643861383437616537393539c0d92431663230336532382d636564392d363761612d386535362d61623963633330346462303181a092d92431663230336532382d636564392d363761612d386535362d616239636333303464623031025bc2a5fc', NULL, NULL, 0);
INSERT INTO public.redraft_threads VALUES ('ended', 3428079621098066700, 'idle', 1798588196449375, '\x009490c0d92431663230336532382d636637662d363265612d386535362d61623963633330346462303381a092d92431663230336532382d636637662d363265612d386535362d61623963633330346462303301b5e35d7d', NULL, NULL, 0);
INSERT INTO public.redraft_threads VALUES ('queued', 3452430787739940116, 'busy', 1798588196489989, '\x', 2062167894356751853, 3, 1);
INSERT INTO public.redraft_tokens VALUES ('ops', '2bdc06d57867d0e78b2015396613cf169e02d5015c1ab0049392bca73eb10f6b', '["admin"]', 1798588194245723);
SELECT pg_catalog.setval('public.procrastinate_events_id_seq', 7, true);
SELECT pg_catalog.setval('public.procrastinate_jobs_id_seq', 4, true);
SELECT pg_catalog.setval('public.procrastinate_periodic_defers_id_seq', 1, false);
SELECT pg_catalog.setval('public.procrastinate_workers_id_seq', 1, true);
SELECT pg_catalog.setval('public.redraft_log_seq_seq', 44, true);
SELECT pg_catalog.setval('public.redraft_runs_seq_seq', 4, true);
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_unique UNIQUE (task_name, periodic_id, defer_timestamp);
ALTER TABLE ONLY public.procrastinate_workers
    ADD CONSTRAINT procrastinate_workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.redraft_assistants
    ADD CONSTRAINT redraft_assistants_pkey PRIMARY KEY (assistant_id);
ALTER TABLE ONLY public.redraft_crons
    ADD CONSTRAINT redraft_crons_pkey PRIMARY KEY (cron_id);
ALTER TABLE ONLY public.redraft_deliveries
    ADD CONSTRAINT redraft_deliveries_pkey PRIMARY KEY (delivery_id);
ALTER TABLE ONLY public.redraft_dismissed
    ADD CONSTRAINT redraft_dismissed_pkey PRIMARY KEY (thread_id);
ALTER TABLE ONLY public.redraft_events
    ADD CONSTRAINT redraft_events_pkey PRIMARY KEY (run_id, attempt, last);
ALTER TABLE ONLY public.redraft_log
    ADD CONSTRAINT redraft_log_pkey PRIMARY KEY (thread_id, ns, checkpoint_id, seq);
ALTER TABLE ONLY public.redraft_owners
    ADD CONSTRAINT redraft_owners_pkey PRIMARY KEY (owner);
ALTER TABLE ONLY public.redraft_runs
    ADD CONSTRAINT redraft_runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.redraft_runs
    ADD CONSTRAINT redraft_runs_run_id_key UNIQUE (run_id);
ALTER TABLE ONLY public.redraft_served_threads
    ADD CONSTRAINT redraft_served_threads_pkey PRIMARY KEY (thread_id);
ALTER TABLE ONLY public.redraft_store
    ADD CONSTRAINT redraft_store_pkey PRIMARY KEY (namespace, key);
ALTER TABLE ONLY public.redraft_store_vectors
    ADD CONSTRAINT redraft_store_vectors_pkey PRIMARY KEY (namespace, key, part);
ALTER TABLE ONLY public.redraft_threads
    ADD CONSTRAINT redraft_threads_pkey PRIMARY KEY (thread_id);
ALTER TABLE ONLY public.redraft_tokens
    ADD CONSTRAINT redraft_tokens_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.redraft_tokens
    ADD CONSTRAINT redraft_tokens_pkey PRIMARY KEY (name);
CREATE INDEX idx_procrastinate_jobs_worker_not_null ON public.procrastinate_jobs USING btree (worker_id) WHERE ((worker_id IS NOT NULL) AND (status = 'doing'::public.procrastinate_job_status));
CREATE INDEX idx_procrastinate_workers_last_heartbeat ON public.procrastinate_workers USING btree (last_heartbeat);
CREATE INDEX procrastinate_events_job_id_fkey_v1 ON public.procrastinate_events USING btree (job_id);
CREATE INDEX procrastinate_jobs_id_lock_idx_v1 ON public.procrastinate_jobs USING btree (id, lock) WHERE (status = ANY (ARRAY['todo'::public.procrastinate_job_status, 'doing'::public.procrastinate_job_status]));
CREATE UNIQUE INDEX procrastinate_jobs_lock_idx_v1 ON public.procrastinate_jobs USING btree (lock) WHERE (status = 'doing'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_priority_idx_v1 ON public.procrastinate_jobs USING btree (priority DESC, id) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_queue_name_idx_v1 ON public.procrastinate_jobs USING btree (queue_name);
CREATE UNIQUE INDEX procrastinate_jobs_queueing_lock_idx_v1 ON public.procrastinate_jobs USING btree (queueing_lock) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_periodic_defers_job_id_fkey_v1 ON public.procrastinate_periodic_defers USING btree (job_id);
CREATE INDEX redraft_deliveries_due ON public.redraft_deliveries USING btree (endpoint, due);
CREATE INDEX redraft_events_by_age ON public.redraft_events USING btree (at);
CREATE INDEX redraft_runs_by_thread ON public.redraft_runs USING btree (thread_id, seq);
CREATE INDEX redraft_runs_unfinished ON public.redraft_runs USING btree (thread_id, seq) WHERE (status = ANY (ARRAY['pending'::text, 'running'::text]));
CREATE INDEX redraft_served_threads_by_age ON public.redraft_served_threads USING btree (temporary, created_at);
CREATE INDEX redraft_store_expiry ON public.redraft_store USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX redraft_threads_by_status ON public.redraft_threads USING btree (status, updated_at);
CREATE INDEX redraft_threads_by_time ON public.redraft_threads USING btree (updated_at);
CREATE TRIGGER procrastinate_jobs_notify_queue_job_aborted_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN (((old.abort_requested = false) AND (new.abort_requested = true) AND (new.status = 'doing'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_notify_queue_abort_job_v1();
CREATE TRIGGER procrastinate_jobs_notify_queue_job_inserted_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_notify_queue_job_inserted_v1();
CREATE TRIGGER procrastinate_trigger_abort_requested_events_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.abort_requested = true)) EXECUTE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1();
CREATE TRIGGER procrastinate_trigger_delete_jobs_v1 BEFORE DELETE ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_unlink_periodic_defers_v1();
CREATE TRIGGER procrastinate_trigger_scheduled_events_v1 AFTER INSERT OR UPDATE ON public.procrastinate_jobs FOR EACH ROW WHEN (((new.scheduled_at IS NOT NULL) AND (new.status = 'todo'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1();
CREATE TRIGGER procrastinate_trigger_status_events_insert_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1();
CREATE TRIGGER procrastinate_trigger_status_events_update_v1 AFTER UPDATE OF status ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_update_v1();
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.procrastinate_workers(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id);
