-- The ranks that again and again keep others waiting, by a delay of their own. The steps and the
-- thresholds are those of the report: see "Stragglers" in docs/many-ranks.md.
WITH clocks AS (
    SELECT run, host, pid, max(coalesce(start_unix_ns - start_ns, 0)) AS to_unix_ns,
        max(coalesce(nullif(boot_id, ''), host)) AS clock, max(clock_error_ns) AS error_ns
    FROM processes GROUP BY run, host, pid
), runs AS (
    SELECT run, count(*) > 1 AS by_duration,
        CASE WHEN count(*) > 1 AND count(error_ns) = count(*)
            THEN sum(CASE WHEN place <= 2 THEN error_ns END) ELSE 0 END AS tolerance_ns
    FROM (
        SELECT run, max(error_ns) AS error_ns, row_number() OVER (PARTITION BY run ORDER BY max(error_ns) DESC) AS place
        FROM clocks GROUP BY run, clock
    ) AS hosts GROUP BY run
), operations AS (
    SELECT *, concat(host, '/', CAST(pid AS STRING), '/', CAST(gpu AS STRING)) AS member,
        -- Operations with the same channel and sequence number meet.
        CASE operation
            WHEN 'Send' THEN concat(communicator, ' ', CAST(communicator_rank AS STRING), '>', CAST(peer AS STRING))
            WHEN 'Recv' THEN concat(communicator, ' ', CAST(peer AS STRING), '>', CAST(communicator_rank AS STRING))
            ELSE coalesce(communicator, 'unknown') END AS channel
    FROM collectives WHERE state = 'timed'
), kernels_in_order AS (
    SELECT *, row_number() OVER (PARTITION BY run, member ORDER BY start_ns, queue, dispatch) AS visit,
        greatest(0, start_ns - coalesce(max(end_ns) OVER (
            PARTITION BY run, member ORDER BY start_ns, queue, dispatch
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), start_ns)) AS gap_ns
    FROM (SELECT DISTINCT run, member, rank, host, pid, gpu, queue, dispatch, start_ns, end_ns FROM operations) AS each_kernel
), visits AS (
    -- A member's own time is that in no collective.
    SELECT *, sum(gap_ns) OVER (PARTITION BY run, member ORDER BY visit) AS own_ns FROM kernels_in_order
), parts AS (
    -- Without a communicator, a rank's Nth kernel is taken to meet the Nth of all others.
    SELECT *, coalesce(first_sequence, row_number() OVER (PARTITION BY run, member, channel ORDER BY visit)) AS meeting,
        count(*) OVER (PARTITION BY run, member, channel) AS in_channel,
        CASE WHEN by_duration THEN start_ns - end_ns ELSE start_ns END AS arrival,
        CASE WHEN by_duration THEN to_unix_ns ELSE 0 END AS shift_ns
    FROM (
        SELECT run, member, queue, dispatch, channel, min(sequence) AS first_sequence
        FROM operations GROUP BY run, member, queue, dispatch, channel
    ) AS firsts
    JOIN visits USING (run, member, queue, dispatch) JOIN clocks USING (run, host, pid) JOIN runs USING (run)
), channels AS (
    SELECT run, channel, count(DISTINCT member) AS members, min(in_channel) = max(in_channel) AS counts_agree
    FROM parts GROUP BY run, channel
), meetings AS (
    SELECT run, channel, meeting, count(*) AS arrived, max(arrival) AS last_arrival,
        max(start_ns + shift_ns) - min(end_ns + shift_ns) <= max(tolerance_ns) AS is_at_once
    FROM parts GROUP BY run, channel, meeting
), sound_meetings AS (
    SELECT * FROM (
        SELECT *, avg(CASE WHEN is_at_once THEN 0 ELSE 1 END) OVER (PARTITION BY run, channel) AS apart
        FROM meetings JOIN channels USING (run, channel)
    ) AS all_meetings
    WHERE arrived = members AND members > 1 AND (channel <> 'unknown' OR (counts_agree AND is_at_once AND apart <= 0.05))
), waits AS (
    SELECT *, least(last_arrival - arrival, end_ns - start_ns) AS wait_ns,
        lag(visit) OVER (PARTITION BY run, member, channel ORDER BY meeting) AS previous_visit,
        own_ns - coalesce(lag(own_ns) OVER (PARTITION BY run, member, channel ORDER BY meeting), 0) AS since_ns,
        row_number() OVER (PARTITION BY run, channel, meeting ORDER BY arrival DESC, rank, host, pid, gpu) AS place
    FROM parts JOIN sound_meetings USING (run, channel, meeting)
), compared AS (
    -- Each member against the mean of the others.
    SELECT *, floor(sum(wait_ns) OVER (PARTITION BY run, channel, meeting) / (arrived - 1)) AS late_ns,
        since_ns - floor((sum(since_ns) OVER (PARTITION BY run, channel, meeting) - since_ns) / (arrived - 1)) AS more_ns,
        gap_ns - floor((sum(gap_ns) OVER (PARTITION BY run, channel, meeting) - gap_ns) / (arrived - 1)) AS fresh_ns
    FROM waits
), arrivals AS (
    SELECT run, member, visit, previous_visit, late_ns, fresh_ns,
        CASE WHEN visit = 1 THEN late_ns ELSE greatest(0, more_ns) END AS excess_ns
    FROM compared WHERE place = 1
), counted AS (
    SELECT run, member, visit, coalesce(ns, 0) AS ns,
        sum(coalesce(ns, 0)) OVER (PARTITION BY run, member ORDER BY visit) AS so_far_ns
    FROM visits LEFT JOIN (
        SELECT run, member, visit, max(least(late_ns, excess_ns)) AS ns FROM arrivals
        WHERE least(late_ns, excess_ns) >= floor(late_ns / 2) GROUP BY run, member, visit
    ) AS worst USING (run, member, visit)
), members AS (
    SELECT run, member, rank, host, pid, gpu, max(end_ns) - min(start_ns) AS span_ns, count(*) AS visit_count
    FROM visits GROUP BY run, member, rank, host, pid, gpu
), own_delays AS (
    -- A delay counts once, at the first meeting that it holds up.
    SELECT a.run, a.member, a.visit, a.late_ns, a.previous_visit IS NULL AS is_first,
        least(a.late_ns, a.excess_ns, greatest(0, a.fresh_ns, a.excess_ns - (here.so_far_ns - here.ns - coalesce(earlier.so_far_ns, 0)))) AS ns
    FROM arrivals AS a
    JOIN counted AS here ON here.run = a.run AND here.member = a.member AND here.visit = a.visit
    LEFT JOIN counted AS earlier ON earlier.run = a.run AND earlier.member = a.member AND earlier.visit = a.previous_visit
), delays AS (
    SELECT *, max(CASE WHEN is_first THEN 0 ELSE ns END) OVER (PARTITION BY run, member) AS worst_later_ns
    FROM (
        SELECT *, row_number() OVER (PARTITION BY run, member, visit ORDER BY ns DESC, is_first DESC) AS place
        FROM own_delays JOIN members USING (run, member)
        WHERE ns > floor(span_ns / 20 / visit_count) AND ns >= floor(late_ns / 2)
    ) AS above_jitter WHERE place = 1
), totals AS (
    SELECT *, row_number() OVER (PARTITION BY run ORDER BY coalesce(total_ns, 0)) AS place,
        count(*) OVER (PARTITION BY run) AS places
    FROM members LEFT JOIN (
        SELECT run, member, count(*) AS times_last, sum(ns) AS total_ns, sum(ns) - max(ns) AS steady_ns
        FROM delays WHERE floor(ns / 2) <= worst_later_ns GROUP BY run, member
    ) AS sums USING (run, member)
), judged AS (
    SELECT *, max(CASE WHEN place = floor(places / 2) THEN coalesce(total_ns, 0) END) OVER (PARTITION BY run) AS usual_ns
    FROM totals
)
SELECT run, rank, host, CAST(pid AS BIGINT) AS pid, gpu, times_last, CAST(total_ns AS BIGINT) AS late_ns
FROM judged
WHERE times_last >= 3 AND steady_ns >= floor(span_ns / 33) AND floor(steady_ns / 4) >= usual_ns
ORDER BY run, late_ns DESC, rank;
