CREATE TABLE audit (
  id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  at             timestamptz NOT NULL,
  actor          text NOT NULL,
  role           text NOT NULL DEFAULT '',
  address        text NOT NULL DEFAULT '',
  action         text NOT NULL,
  outcome        text NOT NULL,
  order_no       text NOT NULL DEFAULT '',
  user_id        text NOT NULL DEFAULT '',
  target         text NOT NULL DEFAULT '',
  request_id     bigint NOT NULL DEFAULT 0,
  requester      text NOT NULL DEFAULT '',
  requester_role text NOT NULL DEFAULT '',
  approver       text NOT NULL DEFAULT '',
  approver_role  text NOT NULL DEFAULT '',
  rule           text NOT NULL DEFAULT '',
  case_id        bigint NOT NULL DEFAULT 0,
  credits        bigint NOT NULL DEFAULT 0,
  days           integer NOT NULL DEFAULT 0,
  amount         bigint NOT NULL DEFAULT 0,
  currency       text NOT NULL DEFAULT '',
  reason         text NOT NULL DEFAULT '',
  ticket         text NOT NULL DEFAULT '',
  before         text NOT NULL DEFAULT '',
  after          text NOT NULL DEFAULT '',
  detail         text NOT NULL DEFAULT '',
  -- Names the message that detail holds in English, so that a page can show it in another language.
  message        text NOT NULL DEFAULT '',
  -- The sealer sets these, once: the gapless number, a time that never falls as it rises, and the hashes
  -- of the entry and of each subtree that ends with it.
  seq            bigint,
  filed_at       timestamptz,
  hashes         bytea
);
CREATE UNIQUE INDEX audit_sealed ON audit (seq) WHERE seq IS NOT NULL;
CREATE INDEX audit_unsealed ON audit (at, id) WHERE seq IS NULL;
CREATE INDEX audit_newest ON audit (at, id);
CREATE INDEX audit_by_actor ON audit (actor, at, id);
CREATE INDEX audit_by_requester ON audit (nullif(requester, actor), at, id) WHERE nullif(requester, actor) <> '';
CREATE INDEX audit_by_action ON audit (action, at, id);
-- On an expression, so that the planner cannot prefer it to the indexes of two filters below.
CREATE INDEX audit_by_outcome ON audit (lower(outcome), at, id) WHERE outcome <> 'done';
-- Two filters that each match much may match nothing together.
CREATE INDEX audit_by_actor_and_action ON audit (actor, action, at, id);
CREATE INDEX audit_by_requester_and_action ON audit (nullif(requester, actor), action, at, id) WHERE nullif(requester, actor) <> '';
CREATE INDEX audit_by_action_and_outcome ON audit (action, outcome, at, id) WHERE outcome <> 'done';
CREATE INDEX audit_by_actor_and_outcome ON audit (actor, outcome, at, id) WHERE outcome <> 'done';
CREATE INDEX audit_by_order ON audit (lower(order_no), at, id) WHERE order_no <> '';
CREATE INDEX audit_by_request ON audit (request_id) WHERE request_id <> 0;
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE OR UPDATE OF
  id, at, actor, role, address, action, outcome, order_no, user_id, target, request_id, requester, requester_role, approver, approver_role,
  rule, case_id, credits, days, amount, currency, reason, ticket, before, after, detail, message ON audit EXECUTE FUNCTION refuse_change();
CREATE TRIGGER sealed_once BEFORE UPDATE ON audit FOR EACH ROW WHEN (OLD.seq IS NOT NULL) EXECUTE FUNCTION refuse_change();

-- The newest signed checkpoint, and the public half of the key that signed it. It has one row.
CREATE TABLE audit_head (
  only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  checkpoint text NOT NULL,
  public_key text NOT NULL
);

-- The sizes of the checkpoints that were handed out, so that a later export can prove that it extends them.
CREATE TABLE audit_handouts (size bigint PRIMARY KEY);

-- The last logged look of a person at a record. Losing it only logs a look again.
CREATE UNLOGGED TABLE looks (
  actor    text NOT NULL,
  order_no text NOT NULL,
  user_id  text NOT NULL,
  at       timestamptz NOT NULL,
  PRIMARY KEY (actor, order_no, user_id)
);
