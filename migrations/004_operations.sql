-- One row for each provider: its rate limit and its circuit breaker. Losing it only resets them.
CREATE UNLOGGED TABLE gates (
  provider  text PRIMARY KEY,
  -- When the next call may start.
  next_slot timestamptz NOT NULL,
  -- The payments whose calls have failed since the last good one.
  failing   text[] NOT NULL DEFAULT '{}',
  -- Set while the breaker is open: when one call may next be tried.
  probe_at  timestamptz
);

CREATE UNLOGGED TABLE heartbeats (worker text PRIMARY KEY, at timestamptz NOT NULL);

-- Signals, counted by the minute and by the hour. They can be counted again from their sources.
CREATE TABLE tallies (
  minutes  integer NOT NULL,
  since    timestamptz NOT NULL,
  provider text NOT NULL,
  signal   text NOT NULL,
  count    bigint NOT NULL,
  last_at  timestamptz NOT NULL,
  PRIMARY KEY (minutes, since, provider, signal)
);

-- It has one row. Thresholds holds only what a lead has set.
CREATE TABLE monitor (
  only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  tallied_until timestamptz,
  thresholds    json NOT NULL DEFAULT '{}'
);
INSERT INTO monitor DEFAULT VALUES;

CREATE TABLE alerts (
  id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  rule        text NOT NULL,
  -- It is about one of these two.
  provider    text NOT NULL,
  user_id     text NOT NULL DEFAULT '',
  value       bigint NOT NULL,
  threshold   bigint NOT NULL,
  fired_at    timestamptz NOT NULL,
  resolved_at timestamptz
);
CREATE UNIQUE INDEX alerts_firing ON alerts (rule, provider, user_id) WHERE resolved_at IS NULL;
CREATE INDEX alerts_of_user ON alerts (user_id, fired_at);

-- What the health page counts, and the orders behind each count. Most signals are the marks of events.
CREATE FUNCTION signals(since timestamptz, until timestamptz)
RETURNS TABLE (signal text, provider text, at timestamptz, order_id bigint, copies bigint) LANGUAGE sql STABLE AS $$
  SELECT mark, provider, at, order_id, 1::bigint FROM events WHERE mark <> '' AND at >= since AND at < until
    AND mark IN ('started', 'paid', 'timed_out', 'unpaid', 'ended', 'paid_twice', 'answered', 'query_failed', 'delivery_failed', 'noticed')
  UNION ALL SELECT heard, provider, at, order_id, 1 FROM (VALUES ('notice', 'noticed'), ('query', 'answered')) s (source, heard), LATERAL (SELECT provider, at, order_id FROM events
    WHERE mark IN ('paid', 'timed_out', 'ended', 'paid_twice') AND source = s.source AND at >= since AND at < until OFFSET 0) e
  UNION ALL SELECT 'by_query', provider, at, order_id, 1 FROM events e WHERE mark = 'paid' AND source = 'query' AND at >= since AND at < until
    AND (SELECT p.notices = 0 FROM orders o JOIN payments p ON p.payment_no = o.paid_by WHERE o.id = e.order_id)
  UNION ALL SELECT 'aged', provider, at + '5 min', order_id, 1 FROM events WHERE mark = 'started' AND at >= since - interval '5 min' AND at < until - interval '5 min'
  UNION ALL SELECT 'lingering', provider, at + '5 min', order_id, 1 FROM events e WHERE mark = 'started' AND at >= since - interval '5 min' AND at < until - interval '5 min'
    AND NOT EXISTS (SELECT FROM events WHERE order_id = e.order_id AND id > e.id AND payment_no = e.payment_no AND at <= e.at + '5 min'
      AND mark IN ('paid', 'timed_out', 'ended', 'paid_twice') OFFSET 0)
  UNION ALL SELECT 'left', provider, at, order_id, 1 FROM events e WHERE mark IN ('timed_out', 'unpaid') AND at >= since AND at < until
    AND (SELECT reason = 'expired' FROM orders WHERE id = e.order_id)
  UNION ALL SELECT 'rejected', provider, minute, order_id, copies FROM rejection_counts WHERE minute >= since AND minute < until
$$;

CREATE TABLE incidents (
  id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  title        text NOT NULL,
  -- It affects the orders made in this time, with a payment at this provider; if that is empty, all of them.
  provider     text NOT NULL,
  starts_at    timestamptz NOT NULL,
  ends_at      timestamptz,
  reply_en     text NOT NULL,
  reply_zh     text NOT NULL,
  paused_until timestamptz,
  -- For goodwill, in credits.
  budget       bigint NOT NULL,
  spent        bigint NOT NULL DEFAULT 0,
  declared_by  text NOT NULL,
  declared_at  timestamptz NOT NULL
);

CREATE VIEW incident_orders AS
SELECT i.id AS incident_id, o.id AS order_id FROM incidents i JOIN orders o ON o.created_at >= i.starts_at AND o.created_at < coalesce(i.ends_at, 'infinity')
WHERE i.provider = '' OR EXISTS (SELECT FROM payments p WHERE p.order_id = o.id AND p.provider = i.provider);

-- One action on a frozen set of orders.
CREATE TABLE runs (
  id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  action      text NOT NULL,
  incident_id bigint REFERENCES incidents,
  -- How the orders were chosen, what was pasted and named none, and what the eligible ones come to.
  summary     json NOT NULL,
  created_by  text NOT NULL,
  created_at  timestamptz NOT NULL,
  state       text NOT NULL CHECK (state IN ('draft', 'running', 'paused', 'done', 'ended')),
  why         text NOT NULL DEFAULT '',
  -- It pauses after its first few orders.
  trial       boolean NOT NULL,
  -- The approved request that it runs on.
  request_id  bigint REFERENCES requests,
  due_at      timestamptz,
  CHECK (state IN ('draft', 'ended') OR request_id IS NOT NULL)
);
CREATE INDEX runs_due ON runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX runs_of_incident ON runs (incident_id, id);
CREATE TRIGGER frozen BEFORE DELETE OR UPDATE OF action, incident_id, summary ON runs EXECUTE FUNCTION refuse_change();
ALTER TABLE requests ADD FOREIGN KEY (run_id) REFERENCES runs;

-- An item waits until it is skipped, or has a request of its own.
CREATE TABLE run_items (
  run_id     bigint NOT NULL REFERENCES runs,
  order_id   bigint NOT NULL REFERENCES orders,
  params     json NOT NULL,
  facts      json NOT NULL,
  skipped    text NOT NULL,
  request_id bigint REFERENCES requests,
  PRIMARY KEY (run_id, order_id)
);
CREATE INDEX run_items_waiting ON run_items (run_id, order_id) WHERE skipped = '' AND request_id IS NULL;
CREATE TRIGGER frozen BEFORE DELETE OR UPDATE OF run_id, order_id, params, facts ON run_items EXECUTE FUNCTION refuse_change();

CREATE VIEW run_results AS
SELECT i.run_id, i.order_id, i.request_id, i.params, coalesce(nullif(i.skipped, ''), 'refund_' || f.state, r.result, '') AS result,
  CASE WHEN i.skipped <> '' OR r.state = 'void' THEN 'skipped' WHEN f.state = 'failed' THEN 'failed' WHEN r.state IN ('done', 'failed') THEN r.state ELSE 'waiting' END AS state
FROM run_items i LEFT JOIN requests r ON r.id = i.request_id LEFT JOIN refunds f ON f.request_id = r.id;

CREATE TABLE goodwill (
  incident_id bigint NOT NULL REFERENCES incidents,
  user_id     text NOT NULL,
  run_id      bigint NOT NULL REFERENCES runs,
  PRIMARY KEY (incident_id, user_id)
);

CREATE TABLE bills (
  id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  provider      text NOT NULL,
  -- Of its period and rows, so a zip and the CSV in it are the same bill.
  digest        text NOT NULL,
  since         timestamptz NOT NULL,
  until         timestamptz NOT NULL,
  -- Names why its differences were left alone, if they were.
  held          text NOT NULL DEFAULT '',
  -- Counts and sums of what agrees, or is not for this bill to say.
  totals        json NOT NULL DEFAULT '[]',
  reconciled_by text NOT NULL,
  reconciled_at timestamptz NOT NULL,
  UNIQUE (provider, digest)
);

-- Payments and refunds that a bill listed, and that by our time could belong to another.
CREATE TABLE bill_edges (number text PRIMARY KEY);

CREATE TABLE differences (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  bill_id    bigint NOT NULL REFERENCES bills ON DELETE CASCADE,
  provider   text NOT NULL,
  class      text NOT NULL CHECK (class IN ('only_theirs', 'only_ours', 'amount')),
  refund     boolean NOT NULL,
  order_id   bigint REFERENCES orders,
  payment_no text NOT NULL,
  trade_no   text NOT NULL,
  refund_no  text NOT NULL,
  theirs     bigint NOT NULL,
  ours       bigint NOT NULL,
  currency   text NOT NULL,
  state      text NOT NULL CHECK (state IN ('checking', 'repaired', 'case', 'known', 'left')),
  attempts   integer NOT NULL DEFAULT 0,
  due_at     timestamptz
);
CREATE INDEX differences_of_bill ON differences (bill_id, id);
CREATE INDEX differences_of_payment ON differences (payment_no);
CREATE INDEX differences_due ON differences (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE bill_fetches (
  provider text NOT NULL,
  day      date NOT NULL,
  attempts integer NOT NULL DEFAULT 0,
  -- Why the last attempt gave no bill.
  problem  text NOT NULL DEFAULT '',
  due_at   timestamptz,
  PRIMARY KEY (provider, day)
);
