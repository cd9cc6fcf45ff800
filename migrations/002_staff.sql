CREATE TABLE staff (
  id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  email          text NOT NULL UNIQUE,
  role           text NOT NULL CHECK (role IN ('agent', 'lead', 'auditor', 'admin')),
  -- Empty until an invitation is accepted.
  password_hash  text NOT NULL,
  -- Encrypted under a key that is not in the database. No code up to totp_step is accepted again.
  totp_secret    text NOT NULL DEFAULT '',
  totp_step      bigint NOT NULL DEFAULT 0,
  recovery_codes text[] NOT NULL DEFAULT '{}',
  sso_subject    text NOT NULL DEFAULT '',
  -- The request whose maker may still collect a one-time link, and then that link's hash.
  invite_request bigint NOT NULL DEFAULT 0,
  invite_hash    text UNIQUE,
  invite_expires timestamptz,
  time_zone      text NOT NULL DEFAULT '',
  disabled       boolean NOT NULL DEFAULT false,
  -- Rises with each change that an admin makes, so that a request can rest on it.
  revision       integer NOT NULL DEFAULT 0,
  -- Rises to end all the person's logins, even one whose password is being checked just then.
  epoch          integer NOT NULL DEFAULT 0,
  created_at     timestamptz NOT NULL,
  last_login_at  timestamptz
);
CREATE TRIGGER never_deleted BEFORE DELETE OR TRUNCATE ON staff EXECUTE FUNCTION refuse_change();

-- A revoked row outlives its logout, so that a request still in flight cannot write it back.
CREATE TABLE sessions (
  token_hash  text PRIMARY KEY,
  staff_id    bigint NOT NULL REFERENCES staff,
  epoch       integer NOT NULL,
  -- Whether a second factor was shown, and the encrypted secret of one that is being set up.
  factor      boolean NOT NULL,
  enrolling   text NOT NULL DEFAULT '',
  verified_at timestamptz NOT NULL DEFAULT now(),
  seen_at     timestamptz NOT NULL DEFAULT now(),
  expires_at  timestamptz NOT NULL,
  revoked     boolean NOT NULL DEFAULT false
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
  -- Null until the admin who asked for the key collects it.
  key_hash   text UNIQUE,
  hint       text NOT NULL DEFAULT '',
  request_id bigint UNIQUE,
  created_at timestamptz NOT NULL,
  revoked_at timestamptz
);

-- What people may do without approval. The newest version is in force.
CREATE TABLE rules (
  version       integer PRIMARY KEY,
  agent_credits bigint NOT NULL DEFAULT 0,
  agent_days    bigint NOT NULL DEFAULT 0,
  lead_credits  bigint NOT NULL DEFAULT 0,
  lead_days     bigint NOT NULL DEFAULT 0,
  agents_close  boolean NOT NULL DEFAULT false
);
INSERT INTO rules VALUES (1);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON rules EXECUTE FUNCTION refuse_change();

-- A request is about an order, a case, a subscription, or the setting that target names.
CREATE TABLE requests (
  id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  action         text NOT NULL,
  order_id       bigint REFERENCES orders,
  case_id        bigint REFERENCES cases,
  subscription_no text,
  target         text NOT NULL,
  user_id        text NOT NULL,
  params         json NOT NULL,
  facts          json NOT NULL,
  rule           json NOT NULL,
  reason         text NOT NULL,
  ticket         text NOT NULL,
  form_key       text NOT NULL,
  -- The bulk run that made it, under that run's approval.
  run_id         bigint,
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
  CHECK (order_id IS NOT NULL OR case_id IS NOT NULL OR subscription_no IS NOT NULL OR target <> ''),
  CONSTRAINT nobody_approves_their_own CHECK (decider_id <> requester_id),
  CONSTRAINT nothing_runs_unapproved CHECK (NOT needs_approval OR state NOT IN ('approved', 'done') OR decider_id IS NOT NULL)
);
CREATE INDEX requests_by_order ON requests (order_id, id);
CREATE INDEX requests_by_case ON requests (case_id) WHERE case_id IS NOT NULL;
CREATE INDEX requests_by_subscription ON requests (subscription_no) WHERE subscription_no IS NOT NULL;
CREATE INDEX requests_by_user ON requests (user_id, id) WHERE needs_approval OR action = 'compensate';
CREATE INDEX requests_by_requester ON requests (requester_id, id) WHERE run_id IS NULL;
CREATE INDEX requests_by_hand ON requests (id) WHERE run_id IS NULL;
CREATE INDEX requests_of_settings ON requests (id) WHERE target <> '';
CREATE INDEX requests_alone ON requests (requester_id, created_at) WHERE action = 'compensate' AND NOT needs_approval;
CREATE INDEX requests_pending ON requests (id) WHERE state = 'pending';
CREATE INDEX requests_due ON requests (due_at) WHERE due_at IS NOT NULL;
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE OR UPDATE OF
  action, order_id, case_id, subscription_no, target, user_id, params, facts, rule, reason, ticket, form_key, run_id, requester_id, requester_role, needs_approval, created_at, expires_at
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
