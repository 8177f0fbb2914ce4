// Reading the end of a feed, and knowing where the results of a query's present text begin.
import { call, Failure, type FeedEntry, type Query } from "./api";
import { definitionOf } from "./following";
import { allTabs } from "./memory";

const RESULTS_ARE_GONE = "55000";
const REMEMBERED_REPLACEMENTS = 100;

export type Reader = "results" | "events";

/** The newest results past a seq, or of all that are kept if some past it are gone. Newest first. */
export async function readNewest(
  reader: Reader,
  name: string,
  after: number,
  limit: number,
): Promise<FeedEntry[]> {
  try {
    return (await call(reader, { name, after, limit })).value;
  } catch (error) {
    if (after === 0 || !(error instanceof Failure) || error.report.code !== RESULTS_ARE_GONE)
      throw error;
    return readNewest(reader, name, 0, limit);
  }
}

/** The seq after which a 'matches' query's results are those of its present text, as far as is known. */
export function startOf(query: Query) {
  const replacement = new Map(allTabs.recall("replacements")).get(query.name);
  return replacement?.definition === definitionOf(query) ? replacement.seq : 0;
}

/**
 * A replaced query keeps its feed, in which nothing marks the change. So this waits for the last
 * results of the former text, and for 'matches' notes where the feed then ends. The caller has read
 * up to seq.
 */
export async function noteReplacement(query: Query, seq: number) {
  await call("sync").catch(() => undefined);
  if (query.emit !== "matches") return;
  const [newest] = await readNewest("results", query.name, seq, 1).catch(() => []);
  const replacements = new Map(allTabs.recall("replacements"));

  // Another tab may have been quicker, and is then the nearer to the truth.
  if (startOf(query) > 0) return;
  replacements.delete(query.name);
  replacements.set(query.name, { definition: definitionOf(query), seq: newest?.event.seq ?? seq });
  allTabs.remember("replacements", [...replacements].slice(-REMEMBERED_REPLACEMENTS));
}
