import type { Handler } from '../../gate/handler.ts';
import { agentFor } from '../../gate/pool.ts';
import { NO_WEBSOCKET, RefusalError } from '../../gate/relay.ts';
import { isBound } from '../../model/secrets.ts';
import { urlHostPort } from '../../net/hosts.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';

/** The handler that answers in a vendor's place, from USAi, if this sandbox's plan has such a vendor. */
export function translatorOf({ plan, stateDir }: Sandbox): Handler[] {
  const { usai } = plan.gate;
  if (!usai) return [];
  const responder: Handler['responder'] = async () => {
    const { translate } = await import('./translate.ts');
    return {
      request({ gate, incoming }, response) {
        const agent = agentFor(incoming.socket, { gate, target: urlHostPort(usai.url), scheme: 'https', isOwn: true });
        return translate({ ...usai, gate, agent, stateDir }, incoming, response);
      },
      upgrade: () => Promise.reject(new RefusalError(NO_WEBSOCKET)),
    };
  };
  return [{ matches: (target) => isBound(usai, target), purpose: () => `put in ${usai.key.name}`, responder }];
}
