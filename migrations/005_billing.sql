-- What a model costs, in credits for a million tokens.
CREATE TABLE prices (
  model        text NOT NULL,
  version      integer NOT NULL,
  input        bigint NOT NULL,
  cached_input bigint NOT NULL,
  output       bigint NOT NULL,
  created_at   timestamptz NOT NULL,
  PRIMARY KEY (model, version)
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON prices EXECUTE FUNCTION refuse_change();

-- The row of the empty user is the shop's own, and only that has a minimum top-up.
CREATE TABLE limits (
  user_id        text PRIMARY KEY,
  daily_credits  bigint,
  minimum_top_up json NOT NULL DEFAULT '{}'
);
INSERT INTO limits VALUES ('');

-- One model call. A hold stops counting at expires_at, with no write.
CREATE TABLE usage (
  request_id      text PRIMARY KEY,
  user_id         text NOT NULL REFERENCES accounts,
  order_id        bigint REFERENCES orders,
  state           text NOT NULL CHECK (state IN ('held', 'charged', 'released')),
  held            bigint NOT NULL,
  expires_at      timestamptz,
  credits         bigint NOT NULL,
  shortfall       bigint NOT NULL,
  balance         bigint NOT NULL,
  model           text NOT NULL,
  billing_version integer NOT NULL,
  input_tokens    bigint NOT NULL,
  cached_tokens   bigint NOT NULL,
  output_tokens   bigint NOT NULL,
  input           bigint NOT NULL,
  cached_input    bigint NOT NULL,
  output          bigint NOT NULL,
  duration_ms     bigint NOT NULL,
  at              timestamptz NOT NULL
);
CREATE INDEX usage_search ON usage (lower(request_id));
CREATE INDEX usage_held ON usage (user_id, expires_at) WHERE state = 'held';
CREATE INDEX usage_of_order ON usage (order_id, at) WHERE order_id IS NOT NULL;
CREATE TRIGGER charged_once BEFORE UPDATE OR DELETE ON usage FOR EACH ROW WHEN (OLD.state = 'charged') EXECUTE FUNCTION refuse_change();

-- The same, summed by the shop's calendar day, for limits, charts and alerts.
CREATE TABLE usage_days (
  user_id    text NOT NULL,
  day        date NOT NULL,
  model      text NOT NULL,
  credits    bigint NOT NULL,
  calls      bigint NOT NULL,
  last_at    timestamptz NOT NULL,
  last_entry bigint NOT NULL,
  PRIMARY KEY (user_id, day, model)
) WITH (fillfactor = 80);
CREATE INDEX usage_days_by_day ON usage_days (day);

-- subscription.Subscription explains the columns.
CREATE TABLE subscriptions (
  subscription_no text PRIMARY KEY,
  user_id         text NOT NULL REFERENCES accounts,
  sku             text NOT NULL,
  version         integer NOT NULL,
  grace_days      integer NOT NULL,
  provider        text NOT NULL,
  account         text NOT NULL,
  customer        text NOT NULL,
  plan            text NOT NULL,
  reference       text NOT NULL,
  state           text NOT NULL CHECK (state IN ('pending', 'trialing', 'active', 'past_due', 'cancelled', 'expired')),
  ending          boolean NOT NULL,
  cancel_wanted   text NOT NULL CHECK (cancel_wanted IN ('', 'period_end', 'now')),
  price           bigint NOT NULL,
  next_price      bigint NOT NULL,
  sign_url        text NOT NULL,
  app_url         text NOT NULL,
  awaited_refund  text NOT NULL,
  troubles        integer NOT NULL,
  created_at      timestamptz NOT NULL,
  sign_by         timestamptz NOT NULL,
  period_start    timestamptz,
  period_end      timestamptz,
  grace_end       timestamptz,
  ended_at        timestamptz,
  covered_until   timestamptz,
  case_until      timestamptz,
  listed_until    timestamptz,
  known_at        timestamptz,
  claimed_until   timestamptz,
  due_at          timestamptz,
  FOREIGN KEY (sku, version) REFERENCES products
);
CREATE INDEX subscriptions_by_user ON subscriptions (user_id, created_at);
CREATE UNIQUE INDEX subscriptions_by_reference ON subscriptions (reference) WHERE reference <> '';
CREATE UNIQUE INDEX subscriptions_one_pending ON subscriptions (user_id) WHERE state = 'pending';
CREATE INDEX subscriptions_due ON subscriptions (due_at) WHERE due_at IS NOT NULL;
ALTER TABLE orders ADD FOREIGN KEY (subscription_no) REFERENCES subscriptions;

-- What a provider calls one of our users, or a version of a product.
CREATE TABLE provider_ids (
  account text NOT NULL,
  kind    text NOT NULL CHECK (kind IN ('customer', 'plan')),
  ours    text NOT NULL,
  theirs  text NOT NULL,
  PRIMARY KEY (account, kind, ours)
);

-- Each message that was taken, and each refund of a charge that the provider has confirmed, once.
CREATE TABLE subscription_messages (key text PRIMARY KEY);
CREATE TABLE repayments (
  trade_no   text NOT NULL,
  batch      text NOT NULL,
  request_no text NOT NULL,
  amount     bigint NOT NULL,
  PRIMARY KEY (trade_no, batch)
);
