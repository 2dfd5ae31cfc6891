import { PassThrough, type Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Sink } from '../base/spawn.ts';
import type { StdioStreams } from '../gate/channel.ts';
import { passOver } from '../protocol/debug.ts';

/** The host's side of a command's stdio, where that travels in the channel. */
export function carryStdio(input: string | Readable | undefined, stdout: Sink, stderr: Sink) {
  const streams: StdioStreams = new Map();
  streams.set('stdin', (stream) => (typeof input === 'object' ? input.pipe(stream) : stream.end(input)));
  const outputs = Object.entries({ stdout, stderr }).map(([name, sink]) => {
    const output = new PassThrough();
    sink(output);
    // Ending our side tells the guest that nothing is still on its way.
    streams.set(name, (stream) => stream.once('end', () => stream.end()).pipe(output));
    return output;
  });
  /** Resolves once all that came has been read. */
  const drain = () => Promise.all(outputs.map((output) => finished(output.end()).catch(passOver("a job's output"))));
  return { streams, drain };
}
