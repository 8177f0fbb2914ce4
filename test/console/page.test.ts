// The page, in a browser. Its tests are in the folder page, and share a browser and a database.
import "./page/scenarios";
import "./page/results";
import "./page/zones";
import "./page/queries";
import "./page/aggregates";
import "./page/events";
import "./page/engine";
