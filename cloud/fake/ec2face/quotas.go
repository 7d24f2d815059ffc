package ec2face

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// Service Quotas uses JSON, and names the action in the header X-Amz-Target, after quotasTarget.
const (
	quotasTarget          = "ServiceQuotasV20190624."
	actionGetQuota        = "GetServiceQuota"
	actionGetDefaultQuota = "GetAWSDefaultServiceQuota"
)

// parseQuotaRequest converts a request to Service Quotas to the same form as an EC2 request.
func parseQuotaRequest(action string, r *http.Request) (url.Values, error) {
	var body struct{ ServiceCode, QuotaCode string }
	err := json.NewDecoder(r.Body).Decode(&body)
	return url.Values{"Action": {action}, "ServiceCode": {body.ServiceCode}, "QuotaCode": {body.QuotaCode}}, err
}

// getQuota answers with the account's own value of a quota, or with that of a new account.
func (f *Face) getQuota(request url.Values) ([]byte, error) {
	values := f.account.Quotas
	if request.Get("Action") == actionGetDefaultQuota {
		values = map[string]int{
			"L-1216C47A": 5, // Standard, on demand
			"L-34B43A08": 5, // Standard, spot
			"L-DB2E81BA": 0, // G and VT, on demand
			"L-3819A6DF": 0, // G and VT, spot
		}
	}

	code := request.Get("QuotaCode")
	value, found := values[code]
	if !found || request.Get("ServiceCode") != "ec2" {
		return nil, Refusal("NoSuchResourceException", "The request failed because the specified quota does not exist.")
	}
	return fmt.Appendf(nil, `{"Quota": {"ServiceCode": "ec2", "QuotaCode": %q, "Value": %d.0}}`, code, value), nil
}
