import type { IncomingHttpHeaders } from 'node:http';
import { createParser } from 'eventsource-parser';
import { isMapping, parseJson } from '../../base/json.ts';
import type { Reply } from '../../net/request.ts';
import { reachFor, recordBranch } from './family.ts';
import type { FilterContext } from './filter.ts';
import type { Answer, Send } from './requests.ts';
import { refusalText } from './scope.ts';
import { judgeTool, readToolCall, writeToolCall } from './tool-calls.ts';
import { branchMadeBy, resultFor, withoutLimit } from './tool-results.ts';

/* Agor's MCP server: one message of JSON-RPC in a POST, and one in its answer. */

/** None of these reads or changes anything of Agor's. */
const PLAIN_METHOD =
  /^(initialize|ping|server\/discover|logging\/setLevel|notifications\/[\w/]+|\w+(\/templates)?\/list)$/;

function mcpHeaders(headers: IncomingHttpHeaders): Record<string, string> {
  return Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) => (name.startsWith('mcp-') ? [[name, String(value)]] : [])),
  );
}

/** The message that answers a request. It comes as JSON, or as the last of some events. */
function messageIn({ body, text }: Reply): unknown {
  let last = body;
  const onEvent = ({ data }: { data: string }) => {
    last = parseJson(data) ?? last;
  };
  if (body === undefined) createParser({ onEvent }).feed(`${text}\n\n`);
  return last;
}

function rpcError(status: number, id: unknown, code: number, message: string): Answer {
  return { status, body: { jsonrpc: '2.0', id: id ?? null, error: { code, message: `agor-sandbox: ${message}` } } };
}

export async function answerMcp(
  { method, headers }: { method?: string; headers: IncomingHttpHeaders },
  message: unknown,
  send: Send,
  context: FilterContext,
): Promise<Answer> {
  const { real, placeholder } = context.vault.mcp;
  if (real === undefined || headers.authorization !== `Bearer ${placeholder}`) {
    return rpcError(401, null, -32001, "that is not this session's MCP token.");
  }
  const pass = async (body?: object) => {
    const accept = 'application/json, text/event-stream';
    const reply = await send({ method, token: real, headers: { ...mcpHeaders(headers), accept }, body });
    return { status: reply.status, headers: mcpHeaders(reply.headers), body: messageIn(reply) };
  };
  if (method === 'DELETE') return pass();
  // Every tool goes on without the stream of notifications that a GET asks for.
  if (method !== 'POST') return rpcError(405, null, -32000, 'only POST and DELETE are taken here.');
  if (!isMapping(message)) return rpcError(400, null, -32600, 'send one message of JSON-RPC in each request.');
  const { jsonrpc, id, params } = message;
  if (typeof message.method === 'string' && PLAIN_METHOD.test(message.method)) {
    return pass({ jsonrpc, id, method: message.method, params });
  }
  if (message.method !== 'tools/call') return rpcError(200, id, -32601, 'only tools can be called here.');

  const asked = readToolCall(params);
  const reach = await reachFor(asked, context);
  const call = judgeTool(asked, reach);
  if ('refused' in call) {
    context.tell(call);
    const content = [{ type: 'text', text: `agor-sandbox: ${refusalText(call)} Only the user can do that.` }];
    return { status: 200, body: { jsonrpc: '2.0', id, result: { content, isError: true } } };
  }
  const judged = { _meta: isMapping(params) ? params._meta : undefined, ...writeToolCall(withoutLimit(call, reach)) };
  const answer = await pass({ jsonrpc, id, method: 'tools/call', params: judged });
  if (!isMapping(answer.body) || answer.body.result === undefined) return answer;
  const made = branchMadeBy(call, answer.body.result);
  if (made !== undefined) await recordBranch(context, made);
  return { ...answer, body: { ...answer.body, result: resultFor(answer.body.result, call, reach) } };
}
