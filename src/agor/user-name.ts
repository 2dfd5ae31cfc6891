import * as z from 'zod/mini';
import { someText } from '../base/json.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { askDaemon } from './daemon.ts';
import type { Task } from './task.ts';

const userSchema = z.object({ name: someText, email: someText });

/** The name that `ps` shows, since a payload has only the user's id. */
export class UserName {
  text: string | undefined;
  readonly #sandbox: Sandbox;

  /** Agor 0.21 does not answer this request. There the name comes with the executor's login. */
  constructor(task: Task, sandbox: Sandbox) {
    this.#sandbox = sandbox;
    if (task.command === 'prompt')
      void askDaemon(task, `/users/${encodeURIComponent(task.user)}`).then(
        (reply) => reply?.status === 200 && this.take(reply.body),
      );
  }

  take(user: unknown): void {
    const { name, email } = userSchema.safeParse(user).data ?? {};
    this.text = name || email || this.text;
    this.#sandbox.addToSummary({ userName: this.text });
  }
}
