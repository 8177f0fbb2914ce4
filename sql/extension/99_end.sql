
DROP PROCEDURE tornado.supersede;
