import { type Reply, type RequestOptions, request } from '../base/http.ts';
import { field } from '../base/json.ts';
import { daemonUrl, type Payload } from './payload.ts';

/** Calls the daemon's REST API with the payload's own token. Undefined if that cannot be done. */
export async function askDaemon(
  payload: Payload,
  path: string,
  options: RequestOptions = {},
): Promise<Reply | undefined> {
  const [base, token] = [daemonUrl(payload), payload.sessionToken];
  if (base === undefined || token === undefined) return undefined;
  return request(base + path, { timeoutMs: 3000, ...options, token }).catch(() => undefined);
}

/** One row of a service, such as `branches`. Undefined if it cannot be read. */
export async function lookUp(payload: Payload, service: string, id: string | undefined): Promise<unknown> {
  const reply = id === undefined ? undefined : await askDaemon(payload, `/${service}/${encodeURIComponent(id)}`);
  return reply?.status === 200 ? reply.body : undefined;
}

/** The rows of a list, whether or not it is paged. */
export function rowsOf(reply: unknown): unknown[] {
  const rows = field(reply, 'data') ?? reply;
  return Array.isArray(rows) ? rows : [];
}
