CREATE TABLE staff (
  id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  email         text NOT NULL UNIQUE,
  role          text NOT NULL CHECK (role IN ('agent', 'lead', 'auditor', 'admin')),
  password_hash text NOT NULL,
  time_zone     text NOT NULL DEFAULT '',
  disabled      boolean NOT NULL DEFAULT false,
  created_at    timestamptz NOT NULL
);

-- A revoked row outlives its logout, so that a request still in flight cannot write it back.
CREATE TABLE sessions (
  token_hash text PRIMARY KEY,
  staff_id   bigint NOT NULL REFERENCES staff,
  expires_at timestamptz NOT NULL,
  revoked    boolean NOT NULL DEFAULT false
);

CREATE TABLE login_attempts (
  key      text PRIMARY KEY,
  attempts integer NOT NULL,
  since    timestamptz NOT NULL
);

CREATE TABLE saved_views (
  staff_id bigint NOT NULL REFERENCES staff,
  name     text NOT NULL,
  path     text NOT NULL,
  PRIMARY KEY (staff_id, name)
);

CREATE TABLE api_keys (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name       text NOT NULL,
  key_hash   text NOT NULL UNIQUE,
  hint       text NOT NULL,
  created_at timestamptz NOT NULL,
  revoked_at timestamptz
);

CREATE TABLE requests (
  id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  action         text NOT NULL,
  order_id       bigint REFERENCES orders,
  case_id        bigint REFERENCES cases,
  user_id        text NOT NULL,
  params         json NOT NULL,
  facts          json NOT NULL,
  reason         text NOT NULL,
  ticket         text NOT NULL,
  form_key       text NOT NULL,
  requester_id   bigint NOT NULL REFERENCES staff,
  requester_role text NOT NULL,
  needs_approval boolean NOT NULL,
  created_at     timestamptz NOT NULL,
  expires_at     timestamptz NOT NULL,
  state          text NOT NULL CHECK (state IN ('pending', 'approved', 'done', 'failed', 'rejected', 'withdrawn', 'expired', 'void')),
  decider_id     bigint REFERENCES staff,
  decider_role   text NOT NULL DEFAULT '',
  decided_at     timestamptz,
  comment        text NOT NULL DEFAULT '',
  result         text NOT NULL DEFAULT '',
  runs           integer NOT NULL DEFAULT 0,
  finished_at    timestamptz,
  -- When the sweeper next hands the request to a worker, to run or to expire.
  due_at         timestamptz,
  CHECK (order_id IS NOT NULL OR case_id IS NOT NULL),
  CONSTRAINT nobody_approves_their_own CHECK (decider_id <> requester_id),
  CONSTRAINT nothing_runs_unapproved CHECK (NOT needs_approval OR state NOT IN ('approved', 'done') OR decider_id IS NOT NULL)
);
CREATE INDEX requests_by_order ON requests (order_id, id);
CREATE INDEX requests_by_case ON requests (case_id) WHERE case_id IS NOT NULL;
CREATE INDEX requests_by_user ON requests (user_id, id) WHERE needs_approval;
CREATE INDEX requests_by_requester ON requests (requester_id, id);
CREATE INDEX requests_pending ON requests (id) WHERE state = 'pending';
CREATE INDEX requests_due ON requests (due_at) WHERE due_at IS NOT NULL;
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE OR UPDATE OF
  action, order_id, case_id, user_id, params, facts, reason, ticket, form_key, requester_id, requester_role, needs_approval, created_at, expires_at
  ON requests EXECUTE FUNCTION refuse_change();
ALTER TABLE refunds ADD FOREIGN KEY (request_id) REFERENCES requests;

-- Webhook events and e-mail, stored with what caused them.
CREATE TABLE messages (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  channel    text NOT NULL CHECK (channel IN ('webhook', 'mail')),
  -- The webhook's id or the mail's Message-ID, the same on every attempt.
  key        text NOT NULL,
  order_id   bigint REFERENCES orders,
  topic      text NOT NULL,
  -- Tells apart an order's messages on one topic, so that each is stored once.
  occasion   bigint NOT NULL,
  request_id bigint REFERENCES requests,
  -- Empty for the order's buyer, whose address is kept in one place.
  recipient  text NOT NULL,
  content    json NOT NULL,
  state      text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'sent', 'failed', 'dropped')),
  attempts   integer NOT NULL DEFAULT 0,
  result     text NOT NULL DEFAULT '',
  created_at timestamptz NOT NULL,
  due_at     timestamptz,
  UNIQUE (order_id, topic, occasion)
);
CREATE INDEX messages_due ON messages (channel, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX messages_failed ON messages (id) WHERE state = 'failed';

CREATE TABLE audit (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  at         timestamptz NOT NULL,
  actor      text NOT NULL,
  role       text NOT NULL DEFAULT '',
  address    text NOT NULL DEFAULT '',
  action     text NOT NULL,
  outcome    text NOT NULL,
  order_no   text NOT NULL DEFAULT '',
  user_id    text NOT NULL DEFAULT '',
  request_id bigint NOT NULL DEFAULT 0,
  requester  text NOT NULL DEFAULT '',
  approver   text NOT NULL DEFAULT '',
  case_id    bigint NOT NULL DEFAULT 0,
  credits    bigint NOT NULL DEFAULT 0,
  days       integer NOT NULL DEFAULT 0,
  amount     bigint NOT NULL DEFAULT 0,
  currency   text NOT NULL DEFAULT '',
  reason     text NOT NULL DEFAULT '',
  ticket     text NOT NULL DEFAULT '',
  before     text NOT NULL DEFAULT '',
  after      text NOT NULL DEFAULT '',
  detail     text NOT NULL DEFAULT '',
  -- Names the message that detail holds in English, so that a page can show it in another language.
  message    text NOT NULL DEFAULT ''
);
CREATE INDEX audit_newest ON audit (at, id);
CREATE INDEX audit_by_actor ON audit (actor, at, id);
CREATE INDEX audit_by_action ON audit (action, at, id);
CREATE INDEX audit_by_outcome ON audit (outcome, at, id) WHERE outcome <> 'done';
CREATE INDEX audit_by_order ON audit (lower(order_no), at, id) WHERE order_no <> '';
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse_change();

-- The last logged look of a person at a record. Losing it only logs a look again.
CREATE UNLOGGED TABLE looks (
  actor    text NOT NULL,
  order_no text NOT NULL,
  user_id  text NOT NULL,
  at       timestamptz NOT NULL,
  PRIMARY KEY (actor, order_no, user_id)
);
