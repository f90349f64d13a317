package config

// Storage says how to reach the object store.
type Storage struct {
	Endpoint        string `koanf:"endpoint" doc:"URL of the store, for one that is not the provider's own."`
	Region          string `koanf:"region" doc:"S3 region. Default: from the AWS environment."`
	PathStyle       bool   `koanf:"path_style" doc:"Put the S3 bucket in the path rather than the host name, as most look-alikes need."`
	AccessKeyID     string `koanf:"access_key_id" doc:"S3 access key. Default: the usual AWS credential chain."`
	SecretAccessKey Secret `koanf:"secret_access_key" doc:"The secret of access_key_id."`
}

func (s Storage) validate(r *report, path string) {
	validateURL(r, path+".endpoint", s.Endpoint)
	if (s.AccessKeyID == "") != (s.SecretAccessKey == "") {
		r.add(path, "access_key_id and secret_access_key go together")
	}
}
