-- The ranks that others wait for. The Nth collective kernels of all GPUs belong together.
-- On one host, the last to start arrived last. Clocks of several hosts cannot be compared, but a
-- collective ends on all ranks at once, so there the one that ran shortest arrived last.
WITH runs AS (
    SELECT run, count(DISTINCT coalesce(nullif(boot_id, ''), host)) AS clocks
    FROM processes GROUP BY run
), members AS (
    SELECT run, count(*) AS member_count
    FROM (SELECT DISTINCT run, host, pid, gpu FROM kernels WHERE collective IS NOT NULL) AS gpus
    GROUP BY run
), arrivals AS (
    SELECT run, rank, host, pid, gpu, collective,
           CASE WHEN clocks > 1 THEN -duration_ns ELSE start_ns END AS arrival
    FROM kernels JOIN runs USING (run)
    WHERE collective IS NOT NULL AND state = 'timed'
), leads AS (
    SELECT *,
           max(arrival) OVER (PARTITION BY run, collective) - arrival AS lead_ns,
           row_number() OVER (PARTITION BY run, collective ORDER BY arrival DESC, rank, pid, gpu) AS place
    FROM arrivals
), meetings AS (
    SELECT *,
           count(*) OVER (PARTITION BY run, collective) AS arrived,
           sum(lead_ns) OVER (PARTITION BY run, collective) AS leads_ns
    FROM leads
)
SELECT run, rank, host, CAST(pid AS BIGINT) AS pid, gpu,
       count(*) AS times_last,
       -- How much later than the mean of the others it arrived, summed.
       CAST(round(sum(leads_ns / (arrived - 1))) AS BIGINT) AS late_ns
FROM meetings JOIN members USING (run)
WHERE place = 1 AND arrived = member_count AND arrived > 1
GROUP BY run, rank, host, pid, gpu
ORDER BY run, late_ns DESC, rank;
