// Statements to start from: the papers' scenarios, and some for each stream of the database.
import type { Data, Stream } from "./api";
import { quoteName } from "./statement";

export interface Example {
  title: string;
  name: string;
  statement: string;
  params?: Data;
}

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

function objectExamples(stream: string, name: string, location: string): Example[] {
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
  if (stream.object_column) return objectExamples(stream.stream, name, location);

  const inView = `SELECT * FROM ${stream.stream}\nWHERE tornado.inside(${location}, @currentMapView)`;
  const time = stream.time_column && quoteName(stream.time_column);
  return [
    {
      title: `${stream.stream}: ${time ? "the last minute" : "all in view"}`,
      name: `${name}_in_view`,
      statement: time ? `${inView}\n  AND ${time} > now() - interval '1 min'` : inView,
    },
  ];
}
