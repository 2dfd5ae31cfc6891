import { getBy } from '../net/get.ts';
import type { ClosedPort } from '../protocol/job.ts';

/** A backend may drop a connection in silence, and every launch then waits this long. */
const CLOSED_MS = 3000;

/** The first address at which the daemon answers by the backend's own way, past the gate. */
export function findOpenWay(closed: ClosedPort[]): Promise<string | undefined> {
  const attempts = closed.flatMap(({ port, routes }) =>
    routes.map(async (route) => {
      const { statusCode } = await getBy(route, { port, tls: port === 443, path: '/health' });
      return statusCode === 200 ? `${route.host}:${port}` : Promise.reject();
    }),
  );
  const late = new Promise<undefined>((resolve) => setTimeout(resolve, CLOSED_MS, undefined).unref());
  return Promise.race([Promise.any(attempts).catch(() => undefined), late]);
}
