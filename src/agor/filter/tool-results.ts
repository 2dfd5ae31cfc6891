import * as z from 'zod/mini';
import { isMapping, parseJson, someText } from '../../base/json.ts';
import { withoutFields, withoutTokenFields } from './replies.ts';
import { isWithin, type Ownership, type Reach, type ToolCall } from './tool-calls.ts';
import { TOOL_RULES } from './tool-table.ts';

/* What the guest gets of a tool's result, which is JSON in a text. */

const rowSchema = z.object({ created_by: someText, branch_id: someText, agentic_tool: someText });

export function ownershipOf(id: string, row: unknown): Ownership {
  const { created_by: owner, branch_id: branch, agentic_tool: tool } = rowSchema.safeParse(row).data ?? {};
  return { id, owner, branch, tool };
}

/** The daemon would count the rows of others towards a limit, so a list is asked for whole. */
export function withoutLimit(call: ToolCall, { scope }: Pick<Reach, 'scope'>): ToolCall {
  const { limit: _, ...args } = call.args;
  return TOOL_RULES.get(call.name)?.lists && !scope.openTools.includes(call.name) ? { ...call, args } : call;
}

function cleanData(data: unknown, { name, args }: ToolCall, reach: Omit<Reach, 'lookUp'>): unknown {
  const { lists, checksIds } = TOOL_RULES.get(name) ?? {};
  if (checksIds || reach.scope.openTools.includes(name)) return data;
  // A branch comes with the last words of each of its sessions, whoever they belong to.
  if (name.startsWith('agor_branches_')) return withoutFields(data, /^last_message$/);
  const rows = isMapping(data) ? data.data : data;
  if (!lists || !Array.isArray(rows)) return data;
  const within = rows.filter((row) => isWithin(lists, ownershipOf('', row), reach));
  return { total: within.length, data: within.slice(0, Number(args.limit) || undefined) };
}

export function resultFor(result: unknown, call: ToolCall, reach: Omit<Reach, 'lookUp'>): unknown {
  if (!isMapping(result) || !Array.isArray(result.content)) return withoutTokenFields(result);
  const clean = (data: unknown) => cleanData(withoutTokenFields(data), call, reach);
  const content = result.content.map((part) => {
    const data = isMapping(part) && typeof part.text === 'string' ? parseJson(part.text) : undefined;
    return typeof data === 'object' && data !== null ? { ...part, text: JSON.stringify(clean(data), null, 2) } : part;
  });
  return {
    content,
    isError: result.isError,
    structuredContent: result.structuredContent && clean(result.structuredContent),
  };
}

/** The branch that a call has made. */
export function branchMadeBy({ name }: ToolCall, result: unknown): string | undefined {
  if (name !== 'agor_branches_create') return undefined;
  const [part] = z.object({ content: z.array(z.object({ text: someText })) }).safeParse(result).data?.content ?? [];
  return rowSchema.safeParse(parseJson(part?.text ?? '')).data?.branch_id;
}
