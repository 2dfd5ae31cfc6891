/** With AGOR_SANDBOX_DEBUG=1, what is otherwise passed over in silence goes to stderr. */
export function debug(message: string): void {
  if (process.env.AGOR_SANDBOX_DEBUG === '1') process.stderr.write(`agor-sandbox: debug: ${message}\n`);
}

/** A handler for an error that changes nothing, such as that of a peer which has hung up. */
export function passOver(what: string): (error: unknown) => undefined {
  return (error) => {
    if (error) debug(`${what}: ${error instanceof Error ? error.message : String(error)}`);
  };
}
