import { type Document, isNode, LineCounter } from 'yaml';
import type * as z from 'zod/mini';
// By name: reaching it as z.core would put all of zod into the chunk that every launch loads.
import { toDotPath } from 'zod/v4/core';
import { Exit, errorText, Failure } from '../base/failure.ts';
import { readOperatorFile } from '../base/files.ts';
import { parseYaml, toData } from '../base/yaml.ts';

const SHAPES: Record<string, string> = { array: 'a list', string: 'text', boolean: 'true or false' };

function describe(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys') return `has the unknown key ${JSON.stringify(issue.keys[0])}`;
  if (issue.input === undefined) return 'is missing';
  if (issue.code === 'invalid_type') return `must be ${SHAPES[issue.expected] ?? 'keys with values'}`;
  if (issue.code === 'invalid_value') return `must be ${issue.values.join(' or ')}, not ${JSON.stringify(issue.input)}`;
  return issue.code === 'too_small' ? 'must not be empty' : undefined;
}

/** Reads a YAML or JSON file of the operator's. An error names the line and the key, and `fix` follows it. */
export function readDocument<T>(kind: string, file: string, schema: z.ZodMiniType<T>, fix: string): T {
  const failure = (what: string, how = fix) => new Failure(Exit.usage, `the ${kind} ${file} ${what}.`, how);
  const text = readOperatorFile(`the ${kind}`, file);
  if (text === undefined) throw failure('does not exist', 'Correct its path.');

  const lineCounter = new LineCounter();
  let document: Document;
  let data: unknown;
  try {
    document = parseYaml(text, { lineCounter, merge: true });
    data = toData(document);
  } catch (error) {
    throw failure(errorText(error).replace('valid YAML', 'valid YAML or JSON'));
  }
  if (data === null) throw failure('is empty');

  const result = schema.safeParse(data, { error: describe });
  if (result.success) return result.data;
  const { issues } = result.error;
  // A misspelled key also makes the right one missing, and the misspelling is the cause.
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0];
  const path = issue?.path ?? [];
  const sought = issue?.code === 'unrecognized_keys' ? [...path, issue.keys[0]] : path;
  const node = sought.map((_, index) => document.getIn(sought.slice(0, index + 1), true)).findLast(isNode);
  const { line } = lineCounter.linePos(node?.range?.[0] ?? 0);
  throw failure(`is wrong at line ${line}: ${toDotPath(path) || 'the file'} ${issue?.message}`);
}
