// Statements to start from: the papers' scenarios, some for the simulated city, and some for each stream of the database.
import type { EventOptions, Stream } from "./api";
import type { Data } from "./json";
import { quoteName } from "./statement";

export interface Example {
  title: string;
  name: string;
  statement: string;
  params?: Data;
  emit?: "matches" | "changes";
  options?: EventOptions;
}

/** In an example, this parameter stands for a shape that the user has drawn. */
export const ZONE = "drawnZone";

const camerasWhere = (test: string) => `WHERE Position.Name = 'A'
  AND distance(CamLoc.X, CamLoc.Y,
               Position.X, Position.Y) ${test}`;

export const papersExamples: Example[] = [
  {
    title: "What people say about the sights",
    name: "q1",
    params: { Threshold: 250 },
    statement: `REGISTER QUERY q1 AS
SELECT * FROM OSMData AS O, Tweets AS T
WHERE WITHIN_DISTANCE(T, O, Threshold)
  and INSIDE (T, @currentMapView)
  and INSIDE (O, @currentMapView)
  and CONTAINS(O.text, "attraction")
  and OVERLAPS(T.text, O.text);`,
  },
  {
    title: "The five nearest taxis",
    name: "q2",
    statement: `RUN QUERY q2 AS
SELECT kNN FROM Vehicles AS V
WHERE CONTAINS(V.text, "Taxi", "Company")
  and kNN.k=5 and kNN.Focal (@myLoc);`,
  },
  {
    title: "Connect the cameras near a person",
    name: "connect",
    statement: `MASTER Position
ACTIVATE CamLoc.Name
FROM Position[now], CamLoc
${camerasWhere("< 900")}`,
  },
  {
    title: "Release the cameras left behind",
    name: "release",
    statement: `MASTER Position
DEACTIVATE CamLoc.Name
FROM Position[now], CamLoc
${camerasWhere(">= 900")}`,
  },
  {
    title: "Watch a person through the cameras",
    name: "watch",
    statement: `MASTER Position
SELECT Position, CamLoc.Name, Video
FROM Position[now], CamLoc
  TS JOIN CamLoc.Attribute AS Video
  IN CamLoc.Name[now]
${camerasWhere("< 700")}`,
  },
];

/** On the tables of test/console/city.sql. */
export const cityExamples: Example[] = [
  {
    title: "A heat map of the posts",
    name: "heat",
    statement: `SELECT ST_Expand(ST_SnapToGrid(loc, 0.004, 0.003),
                 0.002, 0.0015) AS cell,
       count(*) AS posts
FROM tweets
WHERE t > now() - interval '1 min'
GROUP BY cell`,
  },
  {
    title: "Vehicles in each district",
    name: "districts",
    statement: `SELECT d.name, d.area, count(v.id) AS vehicles
FROM districts d LEFT JOIN vehicles_latest v
  ON tornado.inside(v.loc, d.area)
GROUP BY d.name`,
  },
  {
    title: "Posts in each district, over time",
    name: "trend",
    statement: `SELECT date_bin('10 s', t.t, '2000-01-01') AS time,
       d.name, count(*) AS posts
FROM tweets t JOIN districts d
  ON tornado.inside(t.loc, d.area)
GROUP BY time, d.name`,
  },
  {
    title: "Vehicles that stay in a district",
    name: "stays",
    options: { key: ["id", "district"], add_after: "10 s", remove_after: "5 s" },
    statement: `SELECT v.id, d.name AS district, v.loc
FROM vehicles_latest v JOIN districts d
  ON tornado.inside(v.loc, d.area)`,
  },
  {
    title: "Crowded sights, once a minute at most",
    name: "crowded",
    emit: "matches",
    options: { key: ["sight"], cooldown: "1 min" },
    statement: `SELECT o.text AS sight, o.loc, t.text
FROM tweets t JOIN osmdata o
  ON tornado.within_distance(t.loc, o.loc, 250)
WHERE tornado.contains(o.text, 'attraction')
  AND tornado.contains(t.text, 'packed')`,
  },
  {
    title: "The busiest words, every five seconds",
    name: "words",
    options: { every: "5 s" },
    statement: `SELECT word, count(*) AS posts
FROM tweets, unnest(tornado.words(text)) word
WHERE length(word) > 4
GROUP BY word ORDER BY posts DESC LIMIT 10`,
  },
];

function objectExamples(stream: string, name: string, location: string, object: string): Example[] {
  const view = (suffix: string) => stream.replace(/"?$/, (quote) => `_${suffix}${quote}`);
  return [
    {
      title: `${stream}: each object, live`,
      name: `${name}_now`,
      statement: `SELECT * FROM ${view("latest")}\nWHERE tornado.inside(${location}, @currentMapView)`,
    },
    {
      title: `${stream}: the nearest ten`,
      name: `${name}_near`,
      statement: `SELECT * FROM ${view("latest")}\nORDER BY ${location}::geography <-> @myLoc\nLIMIT 10`,
    },
    {
      title: `${stream}: the count in a zone`,
      name: `${name}_count`,
      statement: `SELECT count(*) AS objects, @${ZONE} AS zone\nFROM ${view("latest")}\nWHERE tornado.inside(${location}, @${ZONE})`,
    },
    {
      title: `${stream}: visits to a zone`,
      name: `${name}_visits`,
      options: { key: [object] },
      statement: `SELECT ${quoteName(object)}, ${location} FROM ${view("latest")}\nWHERE tornado.inside(${location}, @${ZONE})`,
    },
    {
      title: `${stream}: trajectories (run once)`,
      name: `${name}_paths`,
      statement: `SELECT object, path, last_at\nFROM tornado.trajectories('${stream.replaceAll("'", "''")}', '1 min')`,
    },
  ];
}

export function streamExamples(stream: Stream): Example[] {
  if (!stream.location_column) return [];
  const name = stream.stream.replace(/\W+/g, "_");
  const location = quoteName(stream.location_column);
  if (stream.object_column)
    return objectExamples(stream.stream, name, location, stream.object_column);

  const inView = `SELECT * FROM ${stream.stream}\nWHERE tornado.inside(${location}, @currentMapView)`;
  const time = stream.time_column && quoteName(stream.time_column);
  const perMinute = (column: string) => ({
    title: `${stream.stream}: rows a minute in a zone`,
    name: `${name}_per_minute`,
    statement: `SELECT date_trunc('minute', ${column}) AS minute, count(*)\nFROM ${stream.stream}\nWHERE tornado.inside(${location}, @${ZONE})\n  AND ${column} > now() - interval '1 hour'\nGROUP BY 1`,
  });
  return [
    {
      title: `${stream.stream}: ${time ? "the last minute" : "all in view"}`,
      name: `${name}_in_view`,
      statement: time ? `${inView}\n  AND ${time} > now() - interval '1 min'` : inView,
    },
    ...(time ? [perMinute(time)] : []),
  ];
}
