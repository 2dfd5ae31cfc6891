import { type Glob, pathGlob, textGlob } from '../../base/glob.ts';
import type { WrittenEndpoint, WrittenRule } from './schema.ts';

export interface Rule {
  written: WrittenRule;
  /** Where the policy says it. */
  source: string;
  /** In upper case, or `*`. */
  method: string;
  path: Glob;
  query: [name: string, globs: Glob[]][];
}

/** What one endpoint of a policy says about a service. */
export interface Grant {
  written: WrittenEndpoint;
  /** The paths that the endpoint speaks of, if not all. */
  scope?: Glob;
  allow: Rule[];
  deny: Rule[];
}

const READING = ['GET', 'HEAD', 'OPTIONS'];
const PRESETS = { 'read-only': READING, 'read-write': [...READING, 'POST', 'PUT', 'PATCH'], full: ['*'] };

function compileRule(written: WrittenRule, source: string): Rule {
  const query = Object.entries(written.query ?? {}).map(([name, matcher]): Rule['query'][number] => [
    name,
    (typeof matcher === 'string' ? [matcher] : matcher.any).map(textGlob),
  ]);
  return { written, source, method: written.method.toUpperCase(), path: pathGlob(written.path), query };
}

export function compileGrant(written: WrittenEndpoint, source: string): Grant {
  const { access, rules = [], deny_rules: denials = [], path } = written;
  const preset = access ? PRESETS[access] : [];
  return {
    written,
    scope: path === undefined ? undefined : textGlob(path),
    allow: [
      ...preset.map((method) => compileRule({ method, path: '/**' }, `${source}.access`)),
      ...rules.map(({ allow }, index) => compileRule(allow, `${source}.rules[${index}]`)),
    ],
    deny: denials.map((rule, index) => compileRule(rule, `${source}.deny_rules[${index}]`)),
  };
}
