# A view of last rows shows what the reader's snapshot does, whatever the coordinator has stored since.

setup
{
    SET client_min_messages = warning;
    CREATE EXTENSION IF NOT EXISTS tornado CASCADE;
    CREATE TABLE cars (id int, t timestamptz, label text);
    INSERT INTO cars SELECT n % 2, timestamptz '2020-01-01' + n * interval '1 s', n FROM generate_series(1, 4) n;
    SELECT FROM tornado.create_stream('cars', object_column => 'id');
}
setup { SELECT FROM tornado.sync(); }
teardown { DROP TABLE cars; }

session reader
step begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step read { SELECT id, label FROM cars_latest; }
step commit { COMMIT; }

session writer
step report { INSERT INTO cars VALUES (0, '2021-01-01', 'new'); }
step delete { DELETE FROM cars WHERE label = '3'; }
step disable { ALTER TABLE cars DISABLE TRIGGER ALL; }
step enable { ALTER TABLE cars ENABLE TRIGGER ALL; }
step truncate { TRUNCATE cars; }
step sync { SELECT FROM tornado.sync(); }

session slow
step early { BEGIN; INSERT INTO cars VALUES (1, '2021-01-01', 'slow'); }
step late { COMMIT; }

permutation report begin delete sync read commit read
permutation early report sync read begin late sync read commit read
permutation disable report begin enable sync read commit read
permutation begin truncate sync read commit
