import type { UsaiPlan } from '../model/rules.ts';
import { isBound, type Secret } from '../model/secrets.ts';
import { urlHostPort } from '../net/hosts.ts';
import type { Handler } from './handler.ts';
import { withSecrets } from './opened/with-secrets.ts';
import { agentFor } from './pool.ts';
import { NO_WEBSOCKET, RefusalError } from './relay.ts';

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

/** Answers in a vendor's place, from USAi. */
export function usaiHandler(usai: UsaiPlan, stateDir: string): Handler {
  return {
    matches: (target) => isBound(usai, target),
    purpose: () => `put in ${usai.key.name}`,
    async responder() {
      const { translate } = await import('../agents/usai/translate.ts');
      return {
        request({ gate, incoming }, response) {
          const agent = agentFor(incoming.socket, {
            gate,
            target: urlHostPort(usai.url),
            scheme: 'https',
            isOwn: true,
          });
          return translate({ ...usai, gate, agent, stateDir }, incoming, response);
        },
        upgrade: () => Promise.reject(new RefusalError(NO_WEBSOCKET)),
      };
    },
  };
}
