-- Hot reads are functions: one round trip each, with plans that the connection keeps.
-- They gather rows, and leave the states to Go. Every part of a statement is set up on each call, needed or not, so
-- lists are ARRAY(…), which needs no aggregate, and what is seldom there has a function of its own.

CREATE FUNCTION read_order(wanted bigint) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT to_json(x) FROM (
    SELECT o.*,
      ARRAY(SELECT p FROM payments p WHERE p.order_id = o.id ORDER BY p.created_at) AS payments,
      ARRAY(SELECT r FROM refunds r WHERE r.order_id = o.id ORDER BY r.seq) AS refunds,
      (SELECT order_no FROM orders WHERE replaces = o.order_no) AS replaced_by,
      ARRAY(SELECT d FROM deliveries d WHERE d.order_id = o.id ORDER BY d.kind) AS deliveries,
      ARRAY(SELECT c FROM cases c WHERE c.order_id = o.id AND c.closed_at IS NULL ORDER BY c.id) AS cases
    FROM orders o WHERE o.id = wanted) x);
END $$;

CREATE FUNCTION read_order_by_no(wanted text) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT read_order(id) FROM orders WHERE order_no = wanted);
END $$;

-- The other orders of a chain.
CREATE FUNCTION read_others(wanted bigint, head bigint) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN to_json(ARRAY(SELECT read_order(id) FROM (SELECT head AS id UNION ALL SELECT id FROM orders WHERE first_id = head) chain WHERE id <> wanted));
END $$;

CREATE FUNCTION read_chain_by_token(wanted text) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT json_build_object('order', read_order(id), 'others', read_others(id, coalesce(first_id, id))) FROM orders WHERE token = wanted);
END $$;

-- Locks the first order of the chain, then reads the order and the rest of its chain. The read is a
-- statement of its own, so it sees what the previous holder of the lock committed.
CREATE FUNCTION lock_chain(wanted bigint) RETURNS json LANGUAGE plpgsql STRICT AS $$
DECLARE head bigint;
BEGIN
  SELECT id INTO head FROM orders WHERE id = (SELECT coalesce(first_id, id) FROM orders WHERE id = wanted) FOR NO KEY UPDATE;
  IF NOT FOUND THEN RETURN NULL; END IF;
  RETURN json_build_object('order', read_order(wanted), 'others', read_others(wanted, head));
END $$;

CREATE FUNCTION lock_chain_of_payment(wanted text) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
  RETURN lock_chain((SELECT order_id FROM payments WHERE payment_no = wanted));
END $$;

-- What was granted and taken back on an order, beside the purchase.
CREATE FUNCTION adjustments_of(wanted bigint)
RETURNS TABLE (granted_credits numeric, granted_days bigint, taken_credits numeric, taken_days bigint, adjusted numeric) LANGUAGE sql STABLE AS $$
  SELECT sum(credits) FILTER (WHERE kind = 'compensation'), sum(days) FILTER (WHERE kind = 'compensation'),
    -sum(credits) FILTER (WHERE kind IN ('refund', 'restored')), -sum(days) FILTER (WHERE kind <> 'compensation'), -sum(credits) FILTER (WHERE kind = 'adjustment')
  FROM ledger WHERE order_id = wanted AND kind NOT IN ('purchase', 'usage')
$$;

CREATE VIEW subscription_rows AS
SELECT s.*, (SELECT to_json(p) FROM products p WHERE (p.sku, p.version) = (s.sku, s.version)) AS product FROM subscriptions s;

CREATE FUNCTION read_subscription(wanted text) RETURNS json LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  RETURN (SELECT to_json(s) FROM subscription_rows s WHERE subscription_no = wanted);
END $$;

CREATE FUNCTION read_history(wanted text, before_event bigint, most integer, twin_gap interval) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE o record; chain bigint[]; account json; runbooks json; incident json; outage boolean;
BEGIN
  SELECT id, user_id, sku, state, created_at, subscription_no, open_case, coalesce(first_id, id) AS head,
    ARRAY(SELECT id FROM orders WHERE first_id = coalesce(x.first_id, x.id)) AS replacements,
    EXISTS (SELECT FROM ledger WHERE order_id = x.id AND kind NOT IN ('purchase', 'usage')) AS adjusted,
    (SELECT incident_id FROM incident_orders WHERE order_id = x.id ORDER BY incident_id DESC LIMIT 1)
  INTO o FROM orders x WHERE order_no = wanted;
  IF NOT FOUND THEN RETURN NULL; END IF;
  chain := o.replacements || o.head;
  IF o.adjusted THEN account := (SELECT to_json(a) FROM (SELECT * FROM accounts, adjustments_of(o.id) WHERE user_id = o.user_id) a); END IF;
  IF o.open_case IS NOT NULL THEN runbooks := (SELECT json_agg(b) FROM cases c JOIN runbooks b USING (kind) WHERE c.order_id = o.id AND c.closed_at IS NULL); END IF;
  IF o.incident_id IS NOT NULL THEN incident := (SELECT to_json(i) FROM incidents i WHERE id = o.incident_id); END IF;
  IF o.state <> 'paid' THEN outage := EXISTS (SELECT FROM payments JOIN gates USING (provider) WHERE order_id = o.id AND probe_at IS NOT NULL); END IF;
  RETURN (SELECT to_json(h) FROM (SELECT runbooks, incident, outage, read_order(o.id) AS "order", read_subscription(o.subscription_no) AS subscription,
    coalesce(account, (SELECT to_json(a) FROM accounts a WHERE user_id = o.user_id)) AS account,
    CASE WHEN o.replacements <> '{}' THEN read_others(o.id, o.head) END AS others,
    ARRAY(SELECT read_order(t.id) FROM orders t WHERE o.state = 'paid' AND t.user_id = o.user_id AND t.sku = o.sku AND t.state = 'paid'
      AND t.id <> o.id AND t.created_at BETWEEN o.created_at - twin_gap AND o.created_at + twin_gap LIMIT 5) AS twins,
    ARRAY(SELECT r FROM rejections r WHERE r.order_id = o.id ORDER BY r.at DESC) AS rejections,
    ARRAY(SELECT m FROM (SELECT topic, state, attempts, result FROM messages WHERE order_id = o.id ORDER BY id) m) AS messages,
    ARRAY(SELECT read_waiting(id) FROM requests WHERE state = 'pending' AND order_id = ANY (chain) ORDER BY id) AS waiting,
    ARRAY(SELECT e FROM (SELECT id, case_id, at, kind, source, actor, code, payment_no, state, detail FROM events
      WHERE order_id = o.id AND id < before_event ORDER BY id DESC LIMIT most) e) AS events) h);
END $$;

CREATE FUNCTION read_waiting(wanted bigint) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT json_build_object('id', r.id, 'action', r.action, 'requester', s.email) FROM requests r JOIN staff s ON s.id = r.requester_id WHERE r.id = wanted);
END $$;

-- Also notes the visit, but only now and then, so that most requests write nothing.
CREATE FUNCTION read_login(wanted text, idle interval) RETURNS json LANGUAGE plpgsql AS $$
DECLARE found_login record;
BEGIN
  SELECT s.id, s.email, s.role, s.time_zone, s.disabled, s.epoch, s.totp_secret <> '' AS has_factor, s.password_hash <> '' AS has_password,
    l.token_hash, l.factor, l.expires_at, l.seen_at, date_part('epoch', now() - l.verified_at) AS since_verified,
    cardinality(ARRAY(SELECT 1 FROM requests WHERE state = 'pending' AND requester_id <> s.id LIMIT 99)) AS waiting,
    ARRAY(SELECT a FROM alerts a WHERE a.resolved_at IS NULL ORDER BY a.id) AS alerts,
    ARRAY(SELECT v FROM saved_views v WHERE v.staff_id = s.id ORDER BY v.name) AS views
  INTO found_login FROM sessions l JOIN staff s ON s.id = l.staff_id AND s.epoch = l.epoch
  WHERE l.token_hash = wanted AND NOT l.revoked AND l.expires_at > now() AND l.seen_at > now() - idle;
  IF NOT FOUND THEN RETURN NULL; END IF;
  IF found_login.seen_at < now() - least(idle / 10, '1 minute') THEN
    UPDATE sessions SET seen_at = now() WHERE token_hash = (SELECT token_hash FROM sessions WHERE token_hash = wanted FOR UPDATE SKIP LOCKED);
  END IF;
  RETURN to_json(found_login);
END $$;

-- Passes a record through, and logs the look at it unless this person's last one is recent.
CREATE FUNCTION log_look(found_record json, who text, who_role text, who_address text, what text,
  of_order text, of_user text, moment timestamptz, recent timestamptz) RETURNS json LANGUAGE plpgsql STRICT AS $$
BEGIN
  -- Not DO UPDATE, which would lock the row even for a look that is recent.
  INSERT INTO looks VALUES (who, of_order, of_user, moment) ON CONFLICT DO NOTHING;
  IF NOT FOUND THEN UPDATE looks SET at = moment WHERE (actor, order_no, user_id) = (who, of_order, of_user) AND at <= recent; END IF;
  IF FOUND THEN
    INSERT INTO audit (at, actor, role, address, action, outcome, order_no, user_id)
    VALUES (moment, who, who_role, who_address, what, 'done', of_order, of_user);
  END IF;
  RETURN found_record;
END $$;

CREATE VIEW order_rows AS
SELECT o.id, o.order_no, o.user_id, o.sku, o.name, o.amount, o.currency, o.state, o.created_at, o.service_id <> '' OR o.subscription_no IS NOT NULL AS automatic,
  ARRAY(SELECT d.state FROM deliveries d WHERE d.order_id = o.id) AS deliveries,
  o.open_case
FROM orders o;

CREATE VIEW payment_rows AS
SELECT p.*, greatest(foreign_total, outside + (SELECT coalesce(sum(amount), 0) FROM refunds r
  WHERE r.order_id = p.order_id AND r.payment_no = p.payment_no AND r.state = 'succeeded')) AS refunded
FROM payments p;

CREATE FUNCTION read_rows(wanted bigint[]) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN to_json(ARRAY(SELECT (SELECT r FROM order_rows r WHERE r.id = each) FROM unnest(wanted) each));
END $$;

CREATE FUNCTION held_by(wanted text, moment timestamptz) RETURNS TABLE (held numeric) LANGUAGE sql STABLE AS $$
  SELECT coalesce(sum(held), 0) FROM usage WHERE user_id = wanted AND state = 'held' AND expires_at > moment
$$;

CREATE FUNCTION daily_limit_of(wanted text) RETURNS TABLE (daily_limit bigint) LANGUAGE sql STABLE AS $$
  SELECT (SELECT daily_credits FROM limits WHERE user_id IN (wanted, '') AND daily_credits IS NOT NULL ORDER BY user_id DESC LIMIT 1)
$$;

CREATE VIEW usage_rows AS SELECT u.*, (SELECT order_no FROM orders WHERE id = u.order_id) FROM usage u;

-- Locks a request ID and its user's account, and then reads all that a charge depends on.
CREATE FUNCTION lock_spending(request text, spender text, of_model text, of_order text, today date, moment timestamptz) RETURNS json LANGUAGE plpgsql AS $$
DECLARE balance bigint;
BEGIN
  CALL lock_name('usage ' || request);
  SELECT credits INTO balance FROM accounts WHERE user_id = spender FOR NO KEY UPDATE;
  RETURN (SELECT json_build_object('balance', balance, 'held', held, 'daily_limit', daily_limit,
    'today', (SELECT sum(credits) FROM usage_days WHERE user_id = spender AND day = today),
    'earlier', (SELECT to_json(u) FROM usage_rows u WHERE request_id = request),
    'price', (SELECT to_json(p) FROM prices p WHERE of_model <> '' AND model = of_model ORDER BY version DESC LIMIT 1),
    'order_id', (SELECT id FROM orders WHERE of_order <> '' AND order_no = of_order AND user_id = spender))
  FROM held_by(spender, moment), daily_limit_of(spender));
END $$;

CREATE FUNCTION read_balance(wanted text, moment timestamptz) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT to_json(b) FROM (SELECT *, (SELECT max(grace_end) FROM (
      -- A renewal that is due has the same grace as one that has failed. One that is paid, and not booked yet, has its period.
      SELECT CASE WHEN state = 'past_due' THEN grace_end WHEN period_end > coalesce(covered_until, '-infinity') AND period_end > moment THEN period_end
        WHEN NOT ending AND period_end <= moment THEN period_end + grace_days * interval '24 hours' END AS grace_end
      FROM subscriptions WHERE user_id = wanted AND state IN ('active', 'past_due')) s WHERE grace_end > moment) AS grace_until
    FROM accounts, held_by(wanted, moment), daily_limit_of(wanted) WHERE user_id = wanted) b);
END $$;

-- The statement holds the entries whose being usage is one of with_usage.
CREATE FUNCTION read_user(wanted text, before_entry bigint, most integer, with_usage boolean[], since date, moment timestamptz) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE newest bigint[] := ARRAY(SELECT id FROM orders WHERE user_id = wanted ORDER BY created_at DESC, id DESC LIMIT most);
BEGIN
  RETURN (SELECT to_json(u) FROM (SELECT read_balance(wanted, moment) AS account, read_rows(newest) AS orders,
    ARRAY(SELECT d FROM (SELECT day, model, credits, calls, last_entry FROM usage_days WHERE user_id = wanted AND day >= since) d) AS days,
    ARRAY(SELECT read_subscription(subscription_no) FROM subscriptions WHERE user_id = wanted ORDER BY created_at DESC LIMIT 10) AS subscriptions,
    ARRAY(SELECT h FROM (SELECT request_id, held, expires_at FROM usage WHERE user_id = wanted AND state = 'held' AND expires_at > moment ORDER BY expires_at LIMIT 10) h) AS holds,
    ARRAY(SELECT p FROM (SELECT order_id, payment_no, trade_no, amount, state, paid_at, refunded FROM payment_rows WHERE order_id = ANY (newest) ORDER BY created_at DESC) p) AS payments,
    ARRAY(SELECT l FROM (
      SELECT id, at, kind, code, credits, days, balance, member_until, (SELECT order_no FROM orders WHERE id = order_id),
        CASE WHEN kind = 'usage' THEN (SELECT u FROM (SELECT request_id, model, input_tokens, output_tokens FROM usage WHERE request_id = substr(key, 7)) u) END AS usage
      FROM (SELECT e.* FROM unnest(with_usage) is_usage, LATERAL (
        SELECT * FROM ledger WHERE user_id = wanted AND (kind = 'usage') = is_usage AND id < before_entry ORDER BY id DESC LIMIT most) e ORDER BY id DESC LIMIT most) e) l) AS ledger
  FROM accounts WHERE user_id = wanted) u);
END $$;

-- The orders that an order, payment or trade number names, in any letter case.
CREATE FUNCTION orders_named(word text) RETURNS TABLE (name text, order_id bigint, rank integer) LANGUAGE sql STABLE AS $$
  SELECT order_no, id, 1 FROM orders WHERE lower(order_no) = lower(word)
  UNION ALL SELECT payment_no, order_id, 2 FROM payments WHERE payment_no = upper(word)
  UNION ALL SELECT payment_no, order_id, 2 FROM payments WHERE payment_no <> upper(payment_no) AND lower(payment_no) = lower(word)
  UNION ALL SELECT trade_no, order_id, 3 FROM payments WHERE trade_no <> '' AND lower(trade_no) = lower(word)
$$;

-- Every record that one of the words names, in any letter case.
CREATE FUNCTION find_records(words text[]) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN to_json(ARRAY(SELECT x FROM (SELECT word, hit.name = word AS exact, hit.user_id AS "user",
      CASE WHEN hit.other = 'subscription' THEN read_subscription(hit.name) END AS subscription,
      (SELECT u FROM usage_rows u WHERE hit.other = 'usage' AND request_id = hit.name) AS usage,
      CASE WHEN hit.order_id IS NOT NULL THEN read_rows(ARRAY[hit.order_id]) -> 0 END AS "order",
      (SELECT c FROM cases c WHERE c.id = hit.case_id) AS "case"
    FROM unnest(words) word, LATERAL (
      SELECT name, order_id, NULL::text, NULL::bigint, NULL FROM orders_named(word)
      UNION ALL SELECT refund_no, order_id, NULL, NULL, NULL FROM refunds WHERE refund_no = upper(word)
      UNION ALL SELECT user_id, NULL, user_id, NULL, NULL FROM accounts WHERE lower(user_id) = lower(word)
      UNION ALL SELECT request_id, NULL, NULL, NULL, 'usage' FROM usage WHERE lower(request_id) = lower(word)
      UNION ALL SELECT subscription_no, NULL, NULL, NULL, 'subscription' FROM subscriptions WHERE subscription_no = upper(word) OR (reference <> '' AND reference = word)
      UNION ALL SELECT word, NULL, NULL, id, NULL FROM cases WHERE order_id IS NULL AND kind = 'unmatched_notice' AND resolution NOT IN ('attached', 'cause_gone') AND lower(trade_no) = lower(word)
      UNION ALL SELECT word, NULL, NULL, id, NULL FROM cases WHERE order_id IS NULL AND kind = 'unmatched_notice' AND resolution NOT IN ('attached', 'cause_gone') AND lower(payment_no) = lower(word)
      UNION ALL (SELECT word, id, NULL, NULL, NULL FROM orders WHERE word LIKE '%@%' AND email <> '' AND lower(email) = lower(word) ORDER BY id DESC LIMIT 50)
      ) hit (name, order_id, user_id, case_id, other)) x));
END $$;

-- The earliest time at which each of the sweeper's sources has anything to do.
CREATE FUNCTION due_times() RETURNS TABLE (source text, at timestamptz) LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY SELECT 'requests', min(due_at) FROM requests UNION ALL SELECT 'orders', min(due_at) FROM orders UNION ALL SELECT 'runs', min(due_at) FROM runs
    UNION ALL SELECT 'differences', min(due_at) FROM differences UNION ALL SELECT 'subscriptions', min(due_at) FROM subscriptions
    UNION ALL SELECT c || ' messages', (SELECT min(due_at) FROM messages WHERE channel = c) FROM unnest('{webhook,mail}'::text[]) c
    UNION ALL SELECT k, (SELECT min(next_attempt_at) FROM deliveries WHERE kind = k) FROM unnest('{credits,membership,webhook,resource}'::text[]) k;
END $$;

CREATE FUNCTION next_due() RETURNS timestamptz LANGUAGE sql STABLE AS $$ SELECT min(at) FROM due_times() $$;
