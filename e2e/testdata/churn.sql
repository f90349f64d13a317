-- A pgbench script that adds what its built-in one lacks: inserts and deletes.
-- Their ids come from a narrow range, so deleted accounts come back.
\set gone random(99500, 100500)
\set added random(99500, 100500)
\set paid random(1, 100500)
update pgbench_accounts set abalance = abalance + 1 where aid = :paid;
delete from pgbench_accounts where aid = :gone;
insert into pgbench_accounts values (:added, 1, :gone, 'new') on conflict do nothing;
