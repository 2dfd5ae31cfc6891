import * as z from 'zod/mini';
import { KIB } from '../../base/files.ts';
import { randomHex } from '../../base/ids.ts';
import { isMapping, parseJson, someText } from '../../base/json.ts';
import { CallError } from './call-error.ts';
import type { ChatTool } from './chat.ts';

export const pieceSchema = z.object({
  index: z.catch(z.optional(z.number()), undefined),
  id: someText,
  function: z.nullish(z.object({ name: someText, arguments: z.optional(z.unknown()) })),
});

/** A call that the model made, with arguments that could be read. */
export interface MadeCall {
  id: string;
  name: string;
  input: Record<string, unknown>;
}

interface Piece {
  index?: number;
  id?: string;
  name?: string;
  text: string;
}

/** Far more than a call needs, so that the calls of an endless answer stay few enough to search. */
const BYTES_PER_CALL = 4 * KIB;

export function unreadableCall(name: string): CallError {
  return new CallError(502, `the model called ${name} with arguments that cannot be read, so no call was made.`);
}

/** Some models give every call the index 0, and some servers repeat the name in each piece of one call. */
function beginsAnother(piece: Piece, call: Piece): boolean {
  if (!piece.name || !call.name) return false;
  if (piece.name !== call.name) return true;
  if (piece.id) return piece.id !== call.id;
  return piece.text.startsWith('{') && isMapping(parseJson(call.text));
}

/** No text at all is how a model calls a tool that needs no arguments. */
function inputOf({ name, text }: Piece, tools: ChatTool[], isCut: boolean): unknown {
  if (text.trim() !== '' || isCut) return parseJson(text);
  const required = tools.find((tool) => tool.function.name === name)?.function.parameters.required;
  return Array.isArray(required) && required.length > 0 ? undefined : {};
}

/** Puts the tool calls of an answer together from their pieces. */
export class ToolCalls {
  readonly #calls: Piece[] = [];

  /** Returns how many more bytes are held. */
  add({ index, id, function: called }: z.infer<typeof pieceSchema>): number {
    const given = called?.arguments ?? '';
    const piece = { index, id, name: called?.name, text: typeof given === 'string' ? given : JSON.stringify(given) };
    const size = piece.text.length + (id?.length ?? 0) + (piece.name?.length ?? 0);
    const atIndex = this.#calls.filter((call) => index === undefined || call.index === index);
    const call = atIndex.find((each) => id !== undefined && each.id === id) ?? atIndex.at(-1);
    if (!call || beginsAnother(piece, call)) {
      this.#calls.push(piece);
      return size + BYTES_PER_CALL;
    }
    call.id ??= id;
    call.name ??= piece.name;
    call.text += piece.text;
    return size;
  }

  /** In an answer that `isCut`, the last call may be unfinished. It is left out, and the tool is told of the cut. */
  finish(tools: ChatTool[], isCut: boolean): MadeCall[] {
    const made: MadeCall[] = [];
    for (const call of this.#calls) {
      const mayBeUnfinished = isCut && call === this.#calls.at(-1);
      const input = inputOf(call, tools, mayBeUnfinished);
      if (call.name && isMapping(input)) {
        const ownId = made.some(({ id }) => id === call.id) ? undefined : call.id;
        made.push({ id: ownId ?? `call_${randomHex(24)}`, name: call.name, input });
      } else if (!mayBeUnfinished) {
        throw unreadableCall(call.name ?? 'a tool with no name');
      }
    }
    return made;
  }
}
