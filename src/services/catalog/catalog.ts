import { exampleOf } from '../../base/glob.ts';
import { LOOPBACK } from '../../net/listen.ts';
import { request } from '../../net/request.ts';
import { passOver } from '../../protocol/debug.ts';
import type { Upstream } from '../gateway/forward.ts';
import { DISCOVERY, isOpenRoute, mayAllow } from '../policy/decide.ts';
import type { Grant } from '../policy/grant.ts';
import {
  bareTool,
  entriesOf,
  field,
  METHODS,
  openApiFromTools,
  readTools,
  routeOf,
  type Tool,
  toolsFromOpenApi,
} from './tools.ts';

/** What a service says of itself. A server in another language may have one of these, or neither. */
export interface Descriptions {
  openApi?: unknown;
  tools?: unknown;
}

/** A service's routes, less those that the policy denies. */
export interface Catalog {
  openApi: object;
  tools: Tool[];
}

export async function fetchDescriptions({ port, token }: Upstream): Promise<Descriptions> {
  const replies = DISCOVERY.map((path) =>
    request(`http://${LOOPBACK}:${port}${path}`, { token }).catch(passOver("a service's description")),
  );
  const [openApi, tools] = (await Promise.all(replies)).map((reply) =>
    reply?.status === 200 ? reply.body : undefined,
  );
  return { openApi, tools };
}

/** A route such as /items/{id} is offered if any item is allowed, so each rule lends its own segments as a trial. */
function isOffered(grants: Grant[], method: string, template: string): boolean {
  const lent = grants.flatMap(({ allow }) => allow.map(({ written }) => exampleOf(written.path).split('/')));
  const trials = [[], ...lent].map((segments) =>
    template
      .split('/')
      .map((segment, index) => (/\{.+\}/.test(segment) ? (segments[index] ?? segment) : segment))
      .join('/'),
  );
  return trials.some((path) => mayAllow(grants, method, path));
}

/** For a service that describes nothing, the policy's own rules are all that is known. */
function toolsFromRules(grants: Grant[]): Tool[] {
  const tools = grants.flatMap(({ allow, written: endpoint }) =>
    allow.flatMap(({ method, written }) => {
      const path = written.path === '/**' ? (endpoint.path ?? written.path) : written.path;
      const methods = method === '*' ? ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'] : [method];
      return methods.filter((each) => mayAllow(grants, each, exampleOf(path))).map((each) => bareTool(each, path));
    }),
  );
  return [...new Map(tools.map((tool) => [tool.endpoint, tool])).values()];
}

function filterOpenApi(document: unknown, offers: (method: string, path: string) => boolean): object {
  const paths = entriesOf(field(document, 'paths')).flatMap(([path, item]) => {
    const kept = entriesOf(item).filter(([key]) => !METHODS.includes(key) || offers(key.toUpperCase(), path));
    return kept.some(([key]) => METHODS.includes(key)) ? [[path, Object.fromEntries(kept)]] : [];
  });
  return { ...Object.fromEntries(entriesOf(document)), paths: Object.fromEntries(paths) };
}

export function makeCatalog(name: string, grants: Grant[], { openApi, tools: listed }: Descriptions): Catalog {
  const offers = (method: string, path: string) => !isOpenRoute(method, path) && isOffered(grants, method, path);
  const documented = toolsFromOpenApi(openApi);
  const described = [readTools(listed), documented].find((found) => found.length > 0);
  const tools =
    described?.filter((tool) => offers(...routeOf(tool))) ??
    toolsFromRules(grants).filter((tool) => !isOpenRoute(...routeOf(tool)));
  return { tools, openApi: documented.length > 0 ? filterOpenApi(openApi, offers) : openApiFromTools(name, tools) };
}
