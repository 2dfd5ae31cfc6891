/** The backends, cases or number of rounds for this run: `usual` in `npm test`, and `full` in `.ci/run`, which sets TEST_FULL=1. */
export const usualOrFull = (usual, full) => (process.env.TEST_FULL === '1' ? full : usual);
