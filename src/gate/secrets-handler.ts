import { isBound, type Secret } from '../model/secrets.ts';
import type { Handler } from './handler.ts';
import { withSecrets } from './opened/with-secrets.ts';

/** `secrets` may grow while the job runs. */
export function secretsHandler(secrets: () => Secret[]): Handler {
  return {
    matches: (target, scheme) => secrets().some((secret) => isBound(secret, target, scheme)),
    purpose(target) {
      const names = secrets().flatMap((secret) => (isBound(secret, target) ? secret.name : []));
      return `put in ${[...new Set(names)].join(' and ')}`;
    },
    responder: async () => withSecrets(secrets()),
  };
}
