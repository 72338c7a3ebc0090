import { EC2InstanceConnectClient, SendSSHPublicKeyCommand } from '@aws-sdk/client-ec2-instance-connect';
import type { Deadline } from '../../model/deadline.ts';
import { type AwsRole, awsSend, regionalClients } from '../../transport/aws.ts';
import type { VmRef } from '../vm/cloud.ts';
import { explain } from './account.ts';

// RSA, because about one in 256 of the Ed25519 keys that ssh2 generates is malformed.
async function generateKey() {
  const { default: ssh2 } = await import('ssh2');
  return new Promise<{ public: string; private: string }>((resolve, reject) => {
    ssh2.utils.generateKeyPair('rsa', { bits: 2048 }, (error, pair) => (error ? reject(error) : resolve(pair)));
  });
}

/** Its key lives only in this process, and opens an instance for the 60 seconds after each push. */
export function createInstanceConnect(role: AwsRole) {
  const clients = regionalClients(EC2InstanceConnectClient, role);
  let generated: ReturnType<typeof generateKey> | undefined;

  return {
    /** Resolves to the private key. */
    push: async ({ region, id }: VmRef, user: string, deadline: Deadline): Promise<string> => {
      const key = await (generated ??= generateKey());
      const command = new SendSSHPublicKeyCommand({ InstanceId: id, InstanceOSUser: user, SSHPublicKey: key.public });
      try {
        await awsSend('ec2-instance-connect:SendSSHPublicKey', deadline, clients.in(region), command);
      } catch (error) {
        throw new Error(`EC2 Instance Connect did not take the key: ${explain(error)}`, { cause: error });
      }
      return key.private;
    },

    close(): void {
      clients.close();
    },
  };
}
