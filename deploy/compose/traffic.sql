-- A pgbench script. Each run places an order and moves an older one along, and
-- one in five cancels an order.
\set customer random(1, 1000)
\set cents random(500, 50000)
\set age random(1, 2000)
begin;
insert into orders (customer_id, total) values (:customer, :cents / 100.0) returning id \gset
update customers set points = points + :cents / 100 where id = :customer;
update orders set status = case status when 'placed' then 'paid' else 'shipped' end where id = :id - :age;
\if :age % 5 = 0
delete from orders where id = :id - :age / 5;
\endif
commit;
