-- A pgbench script that adds what its built-in one lacks: inserts and deletes.
-- The ids come from a narrow range, so deleted accounts come back.
\set gone random(99500, 100500)
\set added random(99500, 100500)
delete from pgbench_accounts where aid = :gone;
insert into pgbench_accounts values (:added, 1, :gone, 'new') on conflict do nothing;
