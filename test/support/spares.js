import { until } from './wait.js';
import { makeQuickWorld } from './world.js';

export const spares = (world) => world.leases().filter(({ kind }) => kind === 'spare');

/** The lease of a spare whose guest has done all that it can do ahead, other than the one named `not`. */
export const readySpare = (world, not) =>
  until('a spare is ready', () => spares(world).find(({ name, spare }) => spare.isLoaded && name !== not));

/** Ends the keepers, as a shutdown would. Returns what is left. */
export async function stopSpares(world) {
  await until(
    'every spare is ready',
    () => spares(world).length > 0 && spares(world).every(({ spare }) => spare.ready),
  );
  for (const { owner } of spares(world)) process.kill(owner.pid, 'SIGKILL');
  return world.untilClean();
}

export function warmWorld(t, backend = 'msb') {
  return makeQuickWorld(t, { backend, settings: { prewarm: '10m' } });
}
