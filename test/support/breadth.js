const isFull = process.env.TEST_FULL === '1';

/** Repeats that `npm test` leaves to `npm run test:full`, because another case already runs the same code. */
export const inFullRun = (...repeats) => (isFull ? repeats : []);

/** How many seeded or simultaneous rounds to run. */
export const rounds = (usual, full) => (isFull ? full : usual);
