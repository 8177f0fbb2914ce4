-- The version whose planner drew "indexed", "followed" and "needs_past"; NULL for 0.1.0.  See src/query/replan.c.
ALTER TABLE tornado.shape_catalog ADD planned_by text;

