import * as z from 'zod/mini';
import { pathGlob } from '../../base/glob.ts';
import { isMapping } from '../../base/json.ts';

function isPort(value: unknown): boolean {
  return typeof value !== 'object' && /^\d+$/.test(String(value)) && Number(value) >= 1 && Number(value) <= 65535;
}

/** A port, in quotes or not. */
export const portSchema = z.pipe(
  z.unknown().check(z.refine((port) => isPort(port), 'must be a port from 1 to 65535')),
  z.transform(Number),
);

function isGlob(text: string): boolean {
  try {
    return Boolean(pathGlob(text));
  } catch {
    return false;
  }
}

const glob = z.string().check(z.refine(isGlob, 'is not a valid glob; write * for a part that varies'));
/** Requests are matched in their normal form, so a deny rule in any other would silently stop nothing. */
const path = glob.check(
  z.regex(/^[/*]/, 'must start with /'),
  z.refine(
    (text) => !/\/\/|\/\.\.?(\/|$)|[;#%]|\?.*=|\s$/.test(text),
    'must be a plain path: no "//", "..", ";", "#", percent escape or query',
  ),
);
const queryGlob = z.pipe(
  z.transform((value) => (typeof value === 'number' || typeof value === 'boolean' ? String(value) : value)),
  glob,
);
const rule = z.strictObject({
  method: z.string().check(z.regex(/^(\*|[A-Za-z]+([_-][A-Za-z]+)*)$/, 'must be one HTTP method, or "*"')),
  path,
  query: z.optional(
    z.record(
      z.string(),
      z.union(
        [queryGlob, z.strictObject({ any: z.array(queryGlob).check(z.minLength(1)) })],
        'must be a glob or {any: [globs]}',
      ),
    ),
  ),
});

/** Keys of an endpoint that only OpenShell acts on. */
const FOREIGN_KEY = /^(tls|allowed_ips|mcp|json_rpc|persisted_queries|graphql_\w+|signing_\w+|\w*credential\w*)$/;

/** Sets aside what is not enforced, so that the rest can be read strictly. Other protocols have rules of other shapes. */
function setAside(value: unknown): unknown {
  if (!isMapping(value)) return value;
  const isRest = !('protocol' in value) || value.protocol === 'rest';
  const isForeign = (key: string) => FOREIGN_KEY.test(key) || (!isRest && /^(access|rules|deny_rules)$/.test(key));
  const kept = Object.entries(value).filter(([key]) => !isForeign(key));
  return { ...Object.fromEntries(kept), ignored: Object.keys(value).filter((key) => FOREIGN_KEY.test(key)) };
}

const endpoint = z
  .strictObject({
    host: z.optional(z.string()),
    port: z.optional(portSchema),
    ports: z.optional(z.array(portSchema)),
    path: z.optional(path),
    protocol: z.optional(z.enum(['rest', 'websocket', 'graphql', 'mcp', 'json-rpc', 'tcp'])),
    enforcement: z.optional(z.enum(['enforce', 'audit'])),
    access: z.optional(z.enum(['read-only', 'read-write', 'full'])),
    rules: z.optional(z.array(z.strictObject({ allow: rule })).check(z.minLength(1))),
    deny_rules: z.optional(z.array(rule).check(z.minLength(1))),
    allow_encoded_slash: z.optional(z.boolean()),
    ignored: z.array(z.string()),
  })
  .check(z.refine(({ access, rules }) => !(access && rules), 'must have "access" or "rules", not both'));

const unenforced = z.optional(z.unknown());

export const policySchema = z.strictObject({
  version: z.literal([1, '1'], 'must be 1'),
  filesystem_policy: unenforced,
  landlock: unenforced,
  process: unenforced,
  network_middlewares: unenforced,
  network_policies: z.nullish(
    z.record(
      z.string(),
      z.strictObject({
        name: z.optional(z.string()),
        endpoints: z.array(z.pipe(z.transform(setAside), endpoint)),
        binaries: unenforced,
      }),
    ),
  ),
});

export type WrittenRule = z.infer<typeof rule>;
export type WrittenEndpoint = z.infer<typeof endpoint>;
