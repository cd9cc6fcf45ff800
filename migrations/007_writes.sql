-- The writes of a notice and its delivery are procedures, whose plans each connection keeps. They store what
-- they are given and decide nothing.

-- A job has one attempt: retries follow our own schedule, through the sweeper. Notifying makes commits
-- take turns, so only the first waiting job of each 20 ms wakes the workers.
CREATE PROCEDURE add_job(of_kind text, in_queue text, rank integer, arguments jsonb) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_notify(current_schema() || '.river_insert', json_build_object('queue', in_queue)::text) WHERE NOT EXISTS (
    SELECT FROM river_job WHERE state = 'available' AND queue = in_queue AND priority = rank AND scheduled_at >= date_bin('20 ms', now(), 'epoch'));
  INSERT INTO river_job (kind, queue, priority, args, max_attempts) VALUES (of_kind, in_queue, rank, arguments, 1);
END $$;

CREATE PROCEDURE add_event(bigint, bigint, text, timestamptz, text, text, text, text, text, text, text, text, text, json) LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO events (order_id, case_id, subscription_no, at, kind, source, actor, code, payment_no, state, receipt, mark, provider, detail)
  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14);
END $$;

CREATE PROCEDURE save_order(bigint, text, text, text, timestamptz, timestamptz, timestamptz) LANGUAGE plpgsql AS $$
BEGIN
  UPDATE orders SET (state, reason, paid_by, paid_at, last_query_at, due_at) = ($2, $3, $4, $5, $6, $7) WHERE id = $1;
END $$;

CREATE PROCEDURE save_payment(text, text, text, text, text, text, text, text, bigint, bigint, bigint, bigint, integer, integer, integer,
  boolean, integer, timestamptz, timestamptz, timestamptz, timestamptz, timestamptz, timestamptz) LANGUAGE plpgsql AS $$
BEGIN
  UPDATE payments SET (state, trade_no, reference, pay_url, proof, payer, failure, amount, reported, outside, foreign_total, notices, queries, unknowns,
    abandoned, sends, sent_at, claimed_at, returned_at, hinted_at, paid_at, next_query_at)
  = ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23) WHERE payment_no = $1;
END $$;

CREATE PROCEDURE add_delivery(bigint, text, text, text, timestamptz) LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO deliveries (order_id, kind, key, state, next_attempt_at) VALUES ($1, $2, $3, $4, $5);
END $$;
