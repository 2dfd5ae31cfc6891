import { createParser } from 'eventsource-parser';
import { parseJson } from '../../base/json.ts';

export interface StreamEvent {
  /** A line that belongs to no event has the type `stray`. */
  type?: string;
  data: string;
}

/**
 * Splits the body of an answer into server-sent events. USAi may put plain JSON where an event should be, on one line
 * or indented over several, and that counts as an event too. `hold` is told whenever more room is needed.
 */
export async function* eventsIn(
  body: AsyncIterable<string>,
  hold: (bytes: number) => void,
): AsyncGenerator<StreamEvent> {
  const ready: StreamEvent[] = [];
  let plain = '';
  const endPlain = () => {
    if (plain) ready.push({ data: plain });
    plain = '';
  };
  const parser = createParser({
    onEvent({ event, data }) {
      endPlain();
      ready.push({ type: event, data });
    },
    onComment: () => ready.push({ data: '' }),
    onError({ line = '' }) {
      if (!plain && !line.startsWith('{')) {
        ready.push({ type: 'stray', data: line });
        return;
      }
      plain += line;
      if (line === '}' || (line === plain && parseJson(line))) endPlain();
    },
  });
  let waiting = 0;
  let held = 0;
  for await (const text of body) {
    waiting += text.length;
    if (waiting > held) hold(waiting - held);
    held = Math.max(held, waiting);
    parser.feed(text);
    // A comment does not end the event that it stands in, and nor does a stray line.
    if (ready.some(({ type, data }) => data !== '' && type !== 'stray')) waiting = 0;
    yield* ready.splice(0);
  }
  parser.feed('\n\n');
  endPlain();
  yield* ready;
}
