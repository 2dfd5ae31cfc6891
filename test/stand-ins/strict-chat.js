// Chat completions as a strict endpoint serves them: a malformed conversation is a 400.

const OUTPUT_LIMITS = { llama_4_maverick: 8192, claude_4_5_haiku: 64000, claude_4_5_sonnet: 64000 };

/** What USAi is known to refuse, beyond that. */
function faultForUsai({ model, messages, tools, response_format: format, ...limits }) {
  if (format) return 'response_format is not supported';
  if (model.startsWith('gpt') && limits.max_tokens) return 'max_tokens is not supported';
  if ((limits.max_completion_tokens ?? limits.max_tokens) > OUTPUT_LIMITS[model]) return 'the limit is too high';
  if (!tools && messages.some(({ role }) => role === 'tool')) return 'there are tool calls, and no tool is declared';
  return undefined;
}

export function faultIn({ messages, tools, tool_choice: choice, stream }) {
  if (!stream || tools?.length === 0 || (choice && !tools))
    return 'no stream, an empty list of tools, or a choice without any';
  if (tools?.some((tool) => tool.type !== 'function' || !/^[\w-]{1,64}$/.test(tool.function.name))) return 'a bad tool';
  let open = [];
  for (const [index, { role, content, tool_calls: calls, tool_call_id: id }] of messages.entries()) {
    if (role === 'tool' ? !open.includes(id) : open.length > 0)
      return `message ${index} does not pair a call with its result`;
    if (role === 'system' ? index > 0 : !['user', 'assistant', 'tool'].includes(role))
      return `message ${index} has the role ${role}`;
    if ((!content && !calls) || (role !== 'user' && Array.isArray(content))) return `message ${index} has bad content`;
    if (role !== 'tool' && role === messages[index - 1]?.role) return `message ${index} repeats a role`;
    for (const call of calls ?? []) JSON.parse(call.function.arguments);
    open = calls?.map((call) => call.id) ?? open.filter((other) => other !== id);
  }
  return open.length > 0 ? 'a call has no result' : undefined;
}

export function refuse(response, status, message, headers) {
  response.writeHead(status, headers).end(JSON.stringify({ detail: message }));
}

export const chunk = (delta, finish) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: finish ?? null }] })}\n\n`;

export const DONE = 'data: [DONE]\n\n';

/** A piece of a tool call, whose `text` is sent as it is. */
export const callChunk = (index, id, name, text) =>
  chunk({ tool_calls: [{ index, id, function: { name, arguments: text } }] });

/** Answers 200 with these pieces of a body. */
export function send(response, ...pieces) {
  response.writeHead(200, { 'content-type': 'text/event-stream' }).end(pieces.join(''));
}

let made = 0;

/** `script` gives `{text, calls: [[name, arguments]], finish, promptTokens}`, or nothing if it has answered by itself. */
export function strictChat(script) {
  const faults = [];
  const answer = (body, response) => {
    const fault = faultIn(body) ?? faultForUsai(body);
    if (fault) return faults.push(fault) && refuse(response, 400, fault);
    const scripted = script(body, response);
    if (!scripted) return undefined;
    const { text = '', calls = [], finish = calls.length > 0 ? 'tool_calls' : 'stop', promptTokens = 100 } = scripted;
    // The halves of parallel calls take turns.
    const halves = [0, 1].flatMap((half) =>
      calls.map(([name, input], index) => {
        const whole = JSON.stringify(input);
        const part = half ? { arguments: whole.slice(5) } : { name, arguments: whole.slice(0, 5) };
        return chunk({ tool_calls: [{ index, id: half ? undefined : `call_${made++}`, function: part }] });
      }),
    );
    const usage = { prompt_tokens: promptTokens, completion_tokens: 7, prompt_tokens_details: { cached_tokens: 40 } };
    const words = text.match(/\S+\s*/g)?.map((content) => chunk({ content })) ?? [];
    const end = [chunk({}, finish), `data: ${JSON.stringify({ choices: [], usage })}\n\n`, DONE];
    return send(response, ...words, ...halves, ...end);
  };
  return { answer, faults };
}
