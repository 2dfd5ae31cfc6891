import type { Grant, Rule } from './grant.ts';
import { normalise, type Target } from './target.ts';

/** An agent that cannot list the routes guesses them. */
export const DISCOVERY = ['/openapi.json', '/tools.json'];
export const HEALTH = '/healthz';
/** The gateway answers these itself, under any policy and with no token. */
export const OPEN_ROUTES = [...DISCOVERY, HEALTH];

export type Decision = { reason: string; rule?: string } & (
  | { allowed: true; target: Target }
  | { allowed: false; target?: Target }
);

export function isOpenRoute(method: string, path: string): boolean {
  return (method === 'GET' || method === 'HEAD') && OPEN_ROUTES.includes(path);
}

function hasMethod(rule: Rule, method: string): boolean {
  return rule.method === '*' || rule.method === method || (rule.method === 'GET' && method === 'HEAD');
}

/** To allow, every value of a repeated parameter must match. To deny, one is enough. */
function hasQuery(rule: Rule, query: URLSearchParams, quantifier: 'every' | 'some'): boolean {
  return rule.query.every(([name, globs]) => {
    const values = query.getAll(name);
    return values.length > 0 && values[quantifier]((value) => globs.some((glob) => glob.test(value)));
  });
}

/** The rules of one kind that cover a method at any of these paths, whatever the query. */
function covering(grants: Grant[], kind: 'allow' | 'deny', method: string, paths: string[]): Rule[] {
  return grants.flatMap((grant) =>
    grant[kind].filter(
      (rule) =>
        hasMethod(rule, method) && paths.some((path) => rule.path.test(path) && (grant.scope?.test(path) ?? true)),
    ),
  );
}

/** Many servers ignore a slash at the end or decode `%2F`, so a deny rule covers those readings too. */
function denials(grants: Grant[], method: string, path: string): Rule[] {
  const readings = [path, path.replaceAll('%2F', '/')];
  const bare = readings.map((each) => each.replace(/(?<=.)\/$/, ''));
  const slashed = bare.map((each) => `${each}/`);
  return [
    ...covering(grants, 'deny', method, [...readings, ...bare]),
    // A last star also matches nothing, yet `/repos/**` does not speak of `/repos`.
    ...covering(grants, 'deny', method, slashed).filter(({ written }) => !written.path.endsWith('*')),
  ];
}

/** Whether some query makes this request allowed. */
export function mayAllow(grants: Grant[], method: string, path: string): boolean {
  const isDenied = denials(grants, method, path).some(({ query }) => query.length === 0);
  return !isDenied && covering(grants, 'allow', method, [path]).length > 0;
}

/** Judges one request. A deny rule wins, and what no rule allows is denied. */
export function decide(grants: Grant[], rawMethod: string, rawTarget: string): Decision {
  const method = rawMethod.toUpperCase();
  const lenient = grants.filter(({ written }) => written.allow_encoded_slash);
  const target = normalise(rawTarget, lenient.length > 0);
  if (typeof target === 'string') return { allowed: false, reason: `the path ${target}` };
  const { path, query } = target;
  if (isOpenRoute(method, path)) return { allowed: true, target, reason: `${path} is always allowed` };

  const denial = denials(grants, method, path).find((rule) => hasQuery(rule, query, 'some'));
  const allowing = covering(path.includes('%2F') ? lenient : grants, 'allow', method, [path]);
  const rule = denial ?? allowing.find((each) => hasQuery(each, query, 'every'));
  if (!rule) {
    const reason = `no rule allows ${method} ${path}${allowing.length > 0 ? ' with this query' : ''}`;
    return { allowed: false, target, reason };
  }
  const reason = `${rule.source} (${rule.method} ${rule.written.path}) ${denial ? 'denies' : 'allows'} ${method} ${path}`;
  return { allowed: !denial, target, reason, rule: rule.source };
}
