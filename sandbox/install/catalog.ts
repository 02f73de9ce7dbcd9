/** In Go's spelling, as the makers name their files. */
export interface Platform {
  os: string;
  arch: string;
}

export interface Release {
  url: string;
  /** One SHA-256, or lines of `<SHA-256> <file name>`. */
  checksumsUrl: string;
  /** The program's path in a .tar.gz. Unset where the download is the program itself. */
  member?: string;
}

export interface Source {
  version: string;
  condaPackage?: string;
  /** For what conda-forge does not have. Its version is the distribution's. */
  debianPackage?: string;
  /** Undefined where the maker publishes nothing for the platform. */
  release: (platform: Platform) => Release | undefined;
}

const KUBERNETES = '1.34.3';
const ETCD = '3.4.16';
const TEMPORAL = '1.7.0';
const HELM = '4.2.0';
const PROMETHEUS = '2.34.0';

function gitHub(repository: string, version: string, file: string, checksums: string): Release {
  const folder = `https://github.com/${repository}/releases/download/v${version}`;
  return { url: `${folder}/${file}`, checksumsUrl: `${folder}/${checksums}` };
}

function kubernetes(program: string, part: 'server' | 'client'): Source {
  return {
    version: KUBERNETES,
    condaPackage: `kubernetes-${part}`,
    release: ({ os, arch }) => {
      if (part === 'server' && os !== 'linux') return undefined;
      const url = `https://dl.k8s.io/release/v${KUBERNETES}/bin/${os}/${arch}/${program}`;
      return { url, checksumsUrl: `${url}.sha256` };
    },
  };
}

function prometheus(program: string): Source {
  return {
    version: PROMETHEUS,
    release: ({ os, arch }) => {
      const stem = `prometheus-${PROMETHEUS}.${os}-${arch}`;
      const files = gitHub('prometheus/prometheus', PROMETHEUS, `${stem}.tar.gz`, 'sha256sums.txt');
      return { ...files, member: `${stem}/${program}` };
    },
  };
}

const etcd: Source = {
  version: ETCD,
  condaPackage: 'etcd',
  release: ({ os, arch }) => {
    if (os !== 'linux') return undefined;
    const stem = `etcd-v${ETCD}-${os}-${arch}`;
    const files = gitHub('etcd-io/etcd', ETCD, `${stem}.tar.gz`, 'SHA256SUMS');
    return { ...files, member: `${stem}/etcd` };
  },
};

const temporal: Source = {
  version: TEMPORAL,
  condaPackage: 'temporalio-cli',
  release: ({ os, arch }) => {
    const file = `temporal_cli_${TEMPORAL}_${os}_${arch}.tar.gz`;
    return { ...gitHub('temporalio/cli', TEMPORAL, file, 'checksums.txt'), member: 'temporal' };
  },
};

const helm: Source = {
  version: HELM,
  condaPackage: 'kubernetes-helm',
  release: ({ os, arch }) => {
    const url = `https://get.helm.sh/helm-v${HELM}-${os}-${arch}.tar.gz`;
    return { url, checksumsUrl: `${url}.sha256sum`, member: `${os}-${arch}/helm` };
  },
};

const SOURCES = {
  etcd,
  'kube-apiserver': kubernetes('kube-apiserver', 'server'),
  'kube-controller-manager': kubernetes('kube-controller-manager', 'server'),
  kubectl: kubernetes('kubectl', 'client'),
  temporal,
  helm,
  prometheus: { ...prometheus('prometheus'), condaPackage: 'prometheus' },
  promtool: { ...prometheus('promtool'), debianPackage: 'prometheus' },
};

export type ProgramName = keyof typeof SOURCES;
export const CATALOG: Record<ProgramName, Source> = SOURCES;
